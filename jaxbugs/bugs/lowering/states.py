"""The discrete states, as typed blocks, and what their treatments make of the density."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxbugs import noise
from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import EVIDENCE, Piece
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.names import KEY, SEED, Names, Output, Outputs
from jaxbugs.bugs.lowering.terms import Term, Use, counted_together
from jaxbugs.bugs.lowering.treatment import Factors, Marginal, Materials, Treatment
from jaxbugs.bugs.states.groups import Group
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.states.plan import Plan
from jaxbugs.bugs.symbolic.ranges import Range
from jaxbugs.bugs.symbolic.selection import flatten
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct, defer, given, names_given
from jaxbugs.errors import listing
from jaxbugs.latent import gibbs
from jaxbugs.model.states import Alarm


class Treatments(NamedTuple):
    outputs: Outputs
    alarms: list[tuple[Alarm, Symbol]]
    absorbed: set[Piece]  # whose terms are in the outputs' entries of the likelihood


def define_states(states: Group, cells: Cells, names: Names) -> dict[Latent, Symbol]:
    blocks = {}
    for latent in states.latents:
        # A table runs through the whole window from each state's lowest value, which may lead past its highest.
        within = Range(float(latent.lower.min()), float(latent.lower.max()) + latent.window - 1)
        if latent.is_real:
            within = Range(float(latent.lower.min()), float(latent.upper.max()), has_atoms=False)
        elif not latent.piece.family.is_categorical:  # the bounds of counts come from the data
            within = Range(min(within.low, 0.0), follows_count=True)
        blocks[latent] = given(names.take(latent.piece, "states"), latent.cells.shape, within)
        cells.define(latent.piece.variable, latent.cells, blocks[latent])
    return blocks


def uses_of(plan: Plan[Treatment]) -> dict[Piece, Use]:
    """Of the terms that depend on states."""
    uses: dict[Piece, Use] = {}
    for assignment in plan.assignments:
        for piece in assignment.group.scopes:
            uses.setdefault(piece, Use.SAMPLED if assignment.treatment.is_sampled else Use.SUMMED)
    return uses


def apply_treatments(
    plan: Plan[Treatment], blocks: Mapping[Latent, Symbol], cells: Cells, terms: Mapping[Piece, Term]
) -> Treatments:
    result = Treatments({}, [], set())
    marginals: list[Marginal] = []
    for number, (group, treatment, scheme) in enumerate(plan.assignments):
        materials = Materials(
            group=group,
            scheme=scheme,
            blocks=blocks,
            cells=cells,
            terms=terms,
            factors=_factors(group, terms, marginals),
            key=construct(_own_key, [KEY], number),
            seed=defer(_own_seed, [SEED], (), number),
        )
        treated = treatment.lower(materials)
        result.alarms.extend(treated.alarms)
        kind = Output.UPDATED if treatment.is_sampled else Output.DRAWN
        for latent, symbol in treated.values.items():
            result.outputs[kind, _name(blocks[latent])] = defer(_as_type, [symbol], symbol.shape, latent.dtype)

        if treated.marginal:
            marginals.append(_for_sampled_states(treated.marginal, plan))
            pieces = list(group.scopes)
            _add_entry(result, pieces, f"{listing(group.names)} summed out", marginals[-1].log_density)
        else:
            pieces = [piece for piece in group.scopes if piece.is_response and piece not in result.absorbed]
            if pieces:
                _add_entry(
                    result, pieces, f"given {listing(group.names)}", counted_together(terms[own] for own in pieces)
                )
    return result


def scattered_blocks(plan: Plan[Treatment], blocks: Mapping[Latent, Symbol], priors: Outputs) -> Outputs:
    """For the guides: each block that one reads, and that is integrated out, at any of the values in its window."""
    needed = names_given(symbol for (kind, _), symbol in priors.items() if kind is Output.GUIDE)
    integrated = [latent for group in plan.groups(is_sampled=False) for latent in group.latents]
    outputs: Outputs = {}
    for stream, latent in enumerate(integrated):
        block = blocks[latent]
        if block.name in needed:
            value_counts = np.clip(latent.upper - latent.lower + 1, 1, latent.window)
            inputs = [SEED, constant(latent.lower), constant(value_counts)]
            outputs[Output.SCATTERED, _name(block)] = defer(_draw_uniformly, inputs, block.shape, stream)
    return outputs


def _for_sampled_states(marginal: Marginal, plan: Plan[Treatment]) -> Marginal:
    """With a penalty in place of zero density, if it depends on any sampled states."""
    if all(group.scopes.keys().isdisjoint(marginal.units) for group in plan.groups(is_sampled=True)):
        return marginal
    return marginal._replace(log_density=defer(gibbs.penalised, [marginal.log_density], marginal.log_density.shape))


def _add_entry(result: Treatments, pieces: Sequence[Piece], treatment: str, log_likelihoods: Symbol) -> None:
    """An entry of the likelihood that holds the terms of these pieces, with a name such as `y (z summed out)`."""
    observed = dict.fromkeys(piece.variable.name for piece in pieces if piece.role in EVIDENCE)
    name = f"{listing(observed)} ({treatment})"
    while (Output.LIKELIHOOD, name) in result.outputs:
        name += "'"
    result.outputs[Output.LIKELIHOOD, name] = log_likelihoods
    result.absorbed.update(pieces)


def _factors(group: Group, terms: Mapping[Piece, Term], marginals: Sequence[Marginal]) -> list[Factors]:
    """Terms that are already in a marginal count through its units, each of which depends on all their states."""
    factors = []
    scopes = dict(group.scopes)
    for marginal in marginals:
        [unit_count] = marginal.log_density.shape
        merged = {piece: scopes.pop(piece).tocoo() for piece in marginal.units if piece in scopes}
        if merged:
            units = np.concatenate([marginal.units[piece][pairs.row] for piece, pairs in merged.items()])
            states = np.concatenate([pairs.col for pairs in merged.values()])
            scope = sparse.csr_array((np.ones(len(units), bool), (units, states)), (unit_count, group.size))
            factors.append(Factors(marginal.log_density, scope))
    return factors + [Factors(flatten([terms[piece].log_density]), scope) for piece, scope in scopes.items()]


def _name(block: Symbol) -> str:
    assert block.name is not None
    return block.name


def _own_key(number: int, key: jax.Array) -> jax.Array:
    """The streams of simulated nodes count up from 0, so these count down from the top."""
    return jax.random.fold_in(key, 2**31 - 1 - number)


def _own_seed(number: int, seed: jax.Array) -> jax.Array:
    return noise.branch(seed, number)


def _as_type(dtype: str, states: jax.Array) -> jax.Array:
    return states.astype(dtype)


def _draw_uniformly(stream: int, seed: jax.Array, lower: AnyArray, value_counts: AnyArray) -> jax.Array:
    uniforms = noise.uniform(noise.branch(seed, stream), jnp.arange(lower.size).reshape(lower.shape))
    return lower + jnp.floor(value_counts * uniforms)
