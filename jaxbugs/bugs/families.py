"""The distributions of the BUGS language, as a table onto those of `jaxbugs.dist`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs import dist
from jaxbugs.bugs.distributions import CategoricalFromOne, Exact, Restricted, SumsToZero
from jaxbugs.model.distributions import rare
from jaxbugs.model.distributions.base import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    VECTOR,
    WEIGHTS,
    Distribution,
    Domain,
)
from jaxbugs.model.distributions.limited import Truncated
from jaxbugs.model.distributions.multivariate import MATRIX
from jaxbugs.model.special import Array, namespace
from jaxbugs.model.supports import Covariance, Shape, Simplex, Support, Vectors

Bound = float | str | None  # a number, the name of an argument, or none


class Family(NamedTuple):
    build: Callable[..., Distribution]
    arguments: dict[str, Domain]
    lower: Bound = None
    upper: Bound = None
    is_discrete: bool = False
    support: type[Support] = Support  # of a multivariate one
    link: str | None = None  # on whose scale `build` takes one argument too, as `linked=`
    linked_argument: int = 0

    @property
    def rank(self) -> int:
        return self.support.event_ndim


def _sd(precision: Array) -> Array:
    return 1 / namespace(precision).sqrt(precision)


def _normal(mu: Array, tau: Array, linked: Array = None) -> Distribution:
    return dist.Normal(mu, _sd(tau) if linked is None else jnp.exp(-0.5 * linked))


def _weibull(shape: Array, rate: Array) -> Distribution:
    return dist.Weibull(shape, rate ** (-1 / shape))


def _negative_binomial(p: Array, size: Array) -> Distribution:
    return dist.NegativeBinomial(size * (1 - p) / p, namespace(size).maximum(size, 1e-300))


def _not_a_density(*arguments: Array) -> Distribution:
    raise AssertionError("lowered by a rule of its own")


_LOCATION = {"mu": REAL, "tau": POSITIVE}
_CHANCE = Domain("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
FAMILIES = {
    "dnorm": Family(_normal, _LOCATION, link="log", linked_argument=1),
    "dt": Family(lambda mu, tau, k: dist.StudentT(k, mu, _sd(tau)), _LOCATION | {"k": POSITIVE}),
    "dnt": Family(lambda mu, tau, k: rare.NoncentralT(mu, _sd(tau), k), _LOCATION | {"k": POSITIVE}),
    "ddexp": Family(lambda mu, tau: dist.Laplace(mu, 1 / tau), _LOCATION),
    "dlogis": Family(lambda mu, tau: dist.Logistic(mu, 1 / tau), _LOCATION),
    "dflat": Family(dist.Flat, {}),
    "dunif": Family(dist.Uniform, {"a": REAL, "b": REAL}, "a", "b"),
    "dbeta": Family(dist.Beta, {"a": POSITIVE, "b": POSITIVE}, 0, 1),
    "dlnorm": Family(lambda mu, tau: dist.LogNormal(mu, _sd(tau)), _LOCATION, 0),
    "dgamma": Family(dist.Gamma, {"r": POSITIVE, "lambda": POSITIVE}, 0),
    "dexp": Family(dist.Exponential, {"lambda": POSITIVE}, 0),
    "dchisqr": Family(dist.ChiSquared, {"k": POSITIVE}, 0),
    "dnchisqr": Family(rare.NoncentralChiSquared, {"k": POSITIVE, "delta": NON_NEGATIVE}, 0),
    "df": Family(rare.F, {"n": POSITIVE, "m": POSITIVE}, 0),
    "dgen.gamma": Family(rare.GeneralisedGamma, {"r": POSITIVE, "lambda": POSITIVE, "b": POSITIVE}, 0),
    "dscaled.gamma": Family(rare.ScaledGamma, {"s": POSITIVE, "df": POSITIVE}, 0),
    "dweib": Family(_weibull, {"v": POSITIVE, "lambda": POSITIVE}, 0),
    "dpar": Family(dist.Pareto, {"alpha": POSITIVE, "c": POSITIVE}, "c"),
    "dbern": Family(
        lambda p, linked=None: dist.Bernoulli(p, logits=linked), {"p": PROBABILITY}, 0, 1, True, link="logit"
    ),
    "dbin": Family(
        lambda p, n, linked=None: dist.Binomial(n, p, logits=linked),
        {"p": PROBABILITY, "n": COUNT},
        0,
        "n",
        True,
        link="logit",
    ),
    "dpois": Family(
        lambda rate, linked=None: dist.Poisson(rate, log_rate=linked),
        {"lambda": NON_NEGATIVE},
        0,
        None,
        True,
        link="log",
    ),
    "dnegbin": Family(_negative_binomial, {"p": _CHANCE, "r": NON_NEGATIVE}, 0, None, True),
    "dcat": Family(CategoricalFromOne, {"pi": WEIGHTS}, 1, "pi", True),
    "dhyper": Family(rare.Hypergeometric, {"n1": COUNT, "n2": COUNT, "m1": COUNT, "psi": POSITIVE}, 0, "m1", True),
    "dmulti": Family(lambda pi, n: dist.Multinomial(n, pi), {"pi": WEIGHTS, "n": COUNT}, 0, "n", True, Vectors),
    "dsample": Family(rare.Subset, {"pi": WEIGHTS, "n": COUNT}, 0, 1, True, Vectors),
    "ddirch": Family(dist.Dirichlet, {"alpha": WEIGHTS}, support=Simplex),
    "dmnorm": Family(
        lambda mu, omega: dist.MultivariateNormal(mu, precision=omega), {"mu": VECTOR, "Omega": MATRIX}, support=Vectors
    ),
    "dmnorm.vcov": Family(dist.MultivariateNormal, {"mu": VECTOR, "Sigma": MATRIX}, support=Vectors),
    "dmt": Family(
        lambda mu, omega, k: dist.MultivariateT(k, mu, precision=omega),
        {"mu": VECTOR, "Omega": MATRIX, "k": POSITIVE},
        support=Vectors,
    ),
    "dwish": Family(
        lambda r, k: dist.Wishart(k, namespace(r).linalg.inv(r)), {"R": MATRIX, "k": POSITIVE}, support=Covariance
    ),
    "car.normal": Family(
        _not_a_density, {"adj": VECTOR, "weights": VECTOR, "num": VECTOR, "tau": POSITIVE}, support=SumsToZero
    ),
    "dloglik": Family(_not_a_density, {"loglik": REAL}),
    # Functions that can be observed.
    "dinterval": Family(Exact, {}),
    "dround": Family(Exact, {}),
    "dsum": Family(Exact, {}),
    "sum": Family(Exact, {}),
}
OBSERVABLE_FUNCTIONS = tuple(name for name, family in FAMILIES.items() if family.build is Exact)
ALIASES = {
    "dbinom": "dbin",
    "dchisq": "dchisqr",
    "ddirich": "ddirch",
    "dggamma": "dgen.gamma",
    "dnbinom": "dnegbin",
    "dweibull": "dweib",
}


def family_name(spelling: str) -> str:
    return ALIASES.get(spelling, spelling)


def function_of(spelling: str) -> tuple[str, str] | None:
    """For a function such as pnorm or logdensity.norm, its kind and its family."""
    kind, dot, rest = spelling.partition(".") if spelling.startswith("logdensity.") else (spelling[0], "", spelling[1:])
    name = family_name(f"d{rest}")
    if name in FAMILIES and FAMILIES[name].build not in (Exact, _not_a_density):
        return (kind, name) if dot or (kind in "dpq" and not FAMILIES[name].rank) else None
    return None


def build(name: str, ranks: tuple[int, ...], is_linked: bool, *arguments: Array) -> Distribution:
    """Leading axes of length 1 are dropped, since a distribution does less work for one number than for an array."""
    family, shaped = FAMILIES[name], [_without_leading_ones(*pair) for pair in zip(arguments, ranks, strict=True)]
    if not is_linked:
        return family.build(*shaped)
    linked, shaped[family.linked_argument] = shaped[family.linked_argument], None
    return family.build(*shaped, linked=linked)


def _without_leading_ones(array: Array, rank: int) -> Array:
    ones = next((axis for axis in range(array.ndim - rank) if array.shape[axis] != 1), array.ndim - rank)
    return array.reshape(array.shape[ones:])


def both_sides(sides: tuple[bool, bool], bounds: Sequence[Array]) -> tuple[Array, Array]:
    """The lower and the upper bound, from those that are present."""
    return bounds[0] if sides[0] else None, bounds[-1] if sides[1] else None


def limit(is_renormalised: bool, sides: tuple[bool, bool], base: Distribution, *bounds: Array) -> Distribution:
    lower, upper = both_sides(sides, [_without_leading_ones(bound, 0) for bound in bounds])
    return (Truncated if is_renormalised else Restricted)(base, lower, upper)


def fill(distribution: Distribution, like: Array) -> Distribution:
    return distribution.expand(like.shape)


def zeros(shape: Shape) -> Array:
    return jnp.zeros(shape)


def draw(stream: int, distribution: Distribution, key: Array) -> Array:
    return distribution.sample(jax.random.fold_in(key, stream))


def evaluate(kind: str, distribution: Distribution, point: Array) -> Array:
    """The density, log density, distribution function or quantile."""
    point = jnp.asarray(point)
    if kind != "q":
        result = distribution.log_cdf(point) if kind == "p" else distribution.log_prob(point)
        return result if kind == "logdensity" else jnp.exp(result)
    whole = Truncated(distribution)
    guess = jax.lax.stop_gradient(whole.quantile(*(jax.lax.stop_gradient(share) for share in (point, 1 - point))))
    if whole.support.is_discrete:
        return guess
    # One Newton step from the answer leaves it as it is, and has the right gradient.
    slope = jax.lax.stop_gradient(jnp.maximum(jnp.exp(distribution.log_prob(guess)), np.finfo(float).tiny))
    return guess - (jnp.exp(distribution.log_cdf(guess)) - point) / slope
