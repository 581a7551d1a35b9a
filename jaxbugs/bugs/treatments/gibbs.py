"""Samples the states, by Gibbs and Metropolis updates between the gradient steps. It applies to any group."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.lowering.treatment import Materials, Treated, Treatment
from jaxbugs.bugs.states.groups import Group
from jaxbugs.bugs.states.plan import Offer
from jaxbugs.bugs.symbolic.program import Program, enclose, run_enclosed
from jaxbugs.bugs.symbolic.selection import flatten, select_fully
from jaxbugs.bugs.symbolic.symbols import constant, defer
from jaxbugs.latent import gibbs
from jaxbugs.model.states import Alarm, Severity
from jaxbugs.model.supports import Shape

_COUNT_ROUNDS = 4  # a count moves in small steps, which are cheap beside a gradient transition
_IMPOSSIBLE = Alarm(
    "impossible states",
    Severity.FAULT,
    "No values of the discrete states were found that the model and the data both allow. Look for data that "
    "contradict the model, or give inits for the states.",
)


def _offer(group: Group) -> Offer:
    return Offer(cost=sum(scope.nnz for scope in group.scopes.values()))


def _lower(materials: Materials) -> Treated:
    group = materials.group
    blocks = [materials.blocks[latent] for latent in group.latents]
    log_factors = flatten([factors.log_density for factors in materials.factors])
    body = enclose(log_factors, {str(place): block for place, block in enumerate(blocks)})
    schedule = gibbs.schedule(sparse.vstack([factors.scope for factors in materials.factors], "csr"))

    fixed = [constant(array) for array in (*map(group.each, gibbs.Domains._fields), *schedule)]
    rounds = _COUNT_ROUNDS if any(latent.is_count for latent in group.latents) else 1
    options = body.program, tuple(block.shape for block in blocks), rounds
    updated = defer(_sweep, [materials.seed, flatten(blocks), *fixed, *body.outer], (group.size,), *options)
    return Treated(
        values={latent: select_fully(updated, numbers) for latent, numbers in group.numbers().items()},
        alarms=[(_IMPOSSIBLE, defer(_is_any_penalised, [log_factors], ()))],
    )


def _sweep(
    program: Program,
    shapes: tuple[Shape, ...],
    rounds: int,
    seed: jax.Array,
    states: jax.Array,
    lower: AnyArray,
    upper: AnyArray,
    is_real: AnyArray,
    *arrays: AnyArray,
) -> jax.Array:
    """The arrays are those of the schedule, and then what the factors read besides the states."""
    schedule_size = len(gibbs.Schedule._fields)
    schedule = gibbs.Schedule(*arrays[:schedule_size])
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def log_factors(flat_states: jax.Array) -> jax.Array:
        parts = zip(jnp.split(flat_states, ends[:-1]), shapes, strict=True)
        blocks = {str(place): part.reshape(shape) for place, (part, shape) in enumerate(parts)}
        return run_enclosed(program, arrays[schedule_size:], blocks)

    return gibbs.sweep(log_factors, schedule, gibbs.Domains(lower, upper, is_real), states, seed, rounds)


def _is_any_penalised(log_factors: jax.Array) -> jax.Array:
    return jnp.any(log_factors <= -gibbs.PENALTY)


TREATMENT = Treatment(
    name="gibbs",
    is_sampled=True,
    offer=_offer,
    lower=_lower,
    describe=lambda latent: f"sampled by {'Metropolis' if latent.is_real else 'Gibbs or Metropolis'} updates",
)
