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
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, construct, defer, given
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
        if not latent.piece.family.is_categorical:  # the bounds of counts come from the data
            within = Range(min(within.low, 0.0))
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
    sampled = {piece for own in plan.assignments if own.treatment.is_sampled for piece in own.group.scopes}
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
        for latent, symbol in treated.values.items():
            kind = Output.UPDATED if treatment.is_sampled else Output.DRAWN
            result.outputs[kind, _name(blocks[latent])] = defer(_as_type, [symbol], symbol.shape, latent.dtype)

        marginal = treated.marginal
        if marginal is None:
            evidence = [terms[piece] for piece in group.scopes if _is_evidence(piece) and piece not in result.absorbed]
            if evidence:
                title = _title([term.piece for term in evidence], f"given {listing(group.names)}")
                result.outputs[Output.LIKELIHOOD, title] = counted_together(evidence)
            result.absorbed.update(term.piece for term in evidence)
            continue
        if not sampled.isdisjoint(group.scopes):
            log_density = defer(gibbs.penalised, [marginal.log_density], marginal.log_density.shape)
            marginal = marginal._replace(log_density=log_density)
        marginals.append(marginal)
        title = _title(
            [piece for piece in group.scopes if piece.role in EVIDENCE], f"{listing(group.names)} summed out"
        )
        while (Output.LIKELIHOOD, title) in result.outputs:
            title += "'"
        result.outputs[Output.LIKELIHOOD, title] = marginal.log_density
        result.absorbed.update(group.scopes)
    return result


def scattered_blocks(plan: Plan[Treatment], blocks: Mapping[Latent, Symbol], needed: Sequence[str]) -> Outputs:
    """Each state that is integrated out, at any of the values in its window. A guide is a prior given such states."""
    outputs: Outputs = {}
    for stream, (latent, block) in enumerate(blocks.items()):
        if block.name in needed and not plan.treatment_of(latent).is_sampled:
            value_counts = np.clip(latent.upper - latent.lower + 1, 1, latent.window)
            inputs = [SEED, constant(latent.lower), constant(value_counts)]
            outputs[Output.SCATTERED, _name(block)] = defer(_draw_uniformly, inputs, block.shape, stream)
    return outputs


def _factors(group: Group, terms: Mapping[Piece, Term], marginals: Sequence[Marginal]) -> list[Factors]:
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


def _is_evidence(piece: Piece) -> bool:
    return piece.role in EVIDENCE and not piece.family.observable


def _title(evidence: Sequence[Piece], treatment: str) -> str:
    return f"{listing(dict.fromkeys(piece.variable.name for piece in evidence))} ({treatment})"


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
