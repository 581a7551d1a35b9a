"""The deviance, and DIC with each of its three penalties."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbugs.checks.posterior import Draw, Fitted, Posterior, posterior_of
from jaxbugs.checks.replicates import replicated_terms
from jaxbugs.errors import InputError, unknown_name
from jaxbugs.model import density
from jaxbugs.model.structure import Structure

PENALTIES = ("plug_in", "plummer", "half_variance")


@dataclass(frozen=True)
class Dic:
    dic: float  # mean_deviance + pd
    pd: float
    mean_deviance: float
    penalty: str
    likelihood: str  # what the deviance is of
    warnings: list[str]


def _deviance(structure: Structure, draw: Draw, names: tuple[str, ...]) -> Array:
    terms = density.terms(structure, draw.arrays, draw.p)
    return -2 * sum(jnp.sum(terms[name].pointwise) for name in names)[None]  # type: ignore[index]


def deviance(fit: Fitted, *, var: str | None = None) -> np.ndarray:
    """-2 times the log-likelihood, constants included, as (chain, draw). As in JAGS, states are given."""
    return _deviances(posterior_of(fit).given_states(), var)


def _deviances(posterior: Posterior, var: str | None) -> np.ndarray:
    chunks = posterior.chunks(_deviance, posterior.variables(var, "The deviance"))
    return posterior.gather(chunks).reshape(posterior.chains, -1)


def _optimism(structure: Structure, draw: Draw, names: tuple[str, ...]) -> Array:
    """How much better a replicate fits the draw that made it than another draw. Its mean is their divergence."""
    own, other = ({name: pair[which] for name, pair in draw.p.items()} for which in (0, 1))
    others, total = density.terms(structure, draw.arrays, other), jnp.zeros(1)
    for name, (term, replicate) in zip(names, replicated_terms(structure, draw._replace(p=own), names), strict=True):
        first, second = term.distribution, others[name].distribution
        assert first is not None and second is not None
        total += jnp.sum(jnp.where(term.present, first.log_prob(replicate) - second.log_prob(replicate), 0))
    return total


def _penalty(posterior: Posterior, penalty: str, var: str | None, deviances: np.ndarray) -> float:
    if penalty == "half_variance":
        return deviances.var(ddof=1) / 2
    if penalty == "plummer":
        names = posterior.variables(var, "Plummer's penalty", simulated=True)
        # Half way round lies another chain, or a distant part of the only one.
        pairs = {name: np.stack([a, np.roll(a, len(a) // 2, 0)], 1) for name, a in posterior.draws.items()}
        return posterior.gather(replace(posterior, draws=pairs).chunks(_optimism, names)).mean()
    # Repeated to fill a chunk, the means need no program of their own.
    size = posterior.chunk_size()
    means = {name: np.broadcast_to(a.mean(0), (size, *a.shape[1:])) for name, a in posterior.draws.items()}
    return (
        deviances.mean()
        - next(replace(posterior, draws=means).chunks(_deviance, posterior.variables(var, "DIC")))[0, 0]
    )


def dic(fit: Fitted, penalty: str = "plug_in", *, var: str | None = None, seed: int | None = None) -> Dic:
    """The mean deviance plus pD. Lower is better.

    `penalty` is "plug_in" (at the means of the declared parameters, as in OpenBUGS), "plummer" (as in JAGS) or
    "half_variance" (as in R2jags and jagsUI). The first has discrete states summed out, and the others are given them.
    """
    if penalty not in PENALTIES:
        raise unknown_name("penalty", penalty, PENALTIES)
    posterior = posterior_of(fit, seed)
    if penalty != "plug_in":
        posterior = posterior.given_states()
    elif posterior.structure.samples_discrete_states:
        raise InputError(
            "Discrete states that are sampled have no useful mean to plug in. Use the half_variance penalty."
        )
    names = posterior.variables(var, "DIC")
    deviances = _deviances(posterior, var)
    pd = float(_penalty(posterior, penalty, var, deviances))
    if not np.isfinite(pd):
        raise InputError(
            f"The {penalty} penalty is {pd}: some value is impossible at the parameters where it is taken. Use "
            "the half_variance penalty."
        )
    negative = (
        f"pD is negative ({pd:.3g}), so this DIC is meaningless: the posterior mean is a poor summary of the "
        "parameters. Use the plummer penalty, or LOO."
    )
    mean = float(deviances.mean())
    return Dic(mean + pd, pd, mean, penalty, posterior.describe(names), posterior.cautions(negative * (pd < 0)))
