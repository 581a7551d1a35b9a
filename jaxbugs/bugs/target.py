"""Puts the pieces together as the outputs of one program: priors, likelihood, other terms and derived nodes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs import values
from jaxbugs.bugs.distributions import OrderedWithin
from jaxbugs.bugs.families import FAMILIES, OBSERVABLE_FUNCTIONS, both_sides
from jaxbugs.bugs.guides import random_states
from jaxbugs.bugs.layout import Layout
from jaxbugs.bugs.likelihood import counted_terms, entry_of, term_of, trick_of
from jaxbugs.bugs.lowering import Cells
from jaxbugs.bugs.ordering import ordered_components
from jaxbugs.bugs.program import Node, defer, given, names_given
from jaxbugs.bugs.recurrence import KEY
from jaxbugs.bugs.roles import SCORED, Piece, Role, Roles
from jaxbugs.bugs.selection import broadcast_array, flatten, select
from jaxbugs.bugs.states import Group, find_states
from jaxbugs.bugs.stochastic import check_observations, law_of
from jaxbugs.bugs.summing import sum_out
from jaxbugs.bugs.sweeping import starting_states, sweep_node
from jaxbugs.bugs.syntax import Call, Name, walk
from jaxbugs.bugs.values import Value
from jaxbugs.errors import listing, unknown_name
from jaxbugs.latent.gibbs import PENALTY
from jaxbugs.model.distributions.real_line import Normal
from jaxbugs.model.model import AT_CUTOFF, IMPOSSIBLE, SAMPLED, SUMMED, Request
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Interval, Ordered, Shape, Support

SEED = "#seed"
_REPORTED_CELLS = 100  # of a node that is reported unasked
_EVIDENCE = (Role.OBSERVED, Role.PARTIAL, Role.CENSORED)


class Target:
    def __init__(self, layout: Layout, roles: Roles, request: Request) -> None:
        self.variables, self.roles = layout.variables, roles
        self.outputs: dict[tuple[str, str], Node] = {}
        self.data: dict[str, np.ndarray] = {}  # beside the program's own constants
        self.places: dict[str, str] = {}  # in the text, of each parameter and entry
        self.sources: dict[str, list[tuple[str, np.ndarray]]] = {}  # the variables and cells of each parameter
        self.summed, self.sampled, plan = find_states(roles, request.widening)
        kept = {piece: law_of(piece).cells_of(piece) for piece in roles.pieces if piece.role == Role.PARAMETER}
        supplied = [self.variables[name] for name in request.varying if name in self.variables]
        self.cells = Cells(roles, supplied)
        self._sorted: dict[str, str] = {}  # the parameter of each variable that is sampled in order
        self.parameters = self._define_parameters(kept)
        states = {name: given(name, (group.count,)) for name, group in ((SUMMED, self.summed), (SAMPLED, self.sampled))}
        totals = self._define_states(self.summed, states[SUMMED]) | self._define_states(self.sampled, states[SAMPLED])
        self.cells.make_the_rest()

        self.laws = {piece: law_of(piece) for piece in roles.pieces if piece.role in SCORED}
        for piece, total in totals.items():
            total.inputs = (self.laws[piece].arguments[1].node,)
        observed = [piece for piece in self.laws if piece.role == Role.OBSERVED and piece.family != "dloglik"]
        self.warnings = [note for piece in observed for note in check_observations(piece, self.laws[piece])]
        self.terms = {
            piece: term_of(piece, law, self.cells, piece in self.sampled.factors) for piece, law in self.laws.items()
        }
        scored = self._declare_parameters()
        is_conditional = request.view == "conditional"
        self.remarks: list[str] = []
        scored += self._add_likelihood({} if is_conditional else self.summed.factors | self.sampled.factors)
        self.reported = self._add_derived(request.monitor)

        self.sources = {name: own for name, own in self.sources.items() if name not in self._sorted.values()}
        if self.sampled.count:
            self.data[SAMPLED] = starting_states(self.sampled)
            self.sources[SAMPLED] = [(latent.piece.variable.name, latent.cells) for latent in self.sampled.latents]
        if plan:  # also for a node that shares an array with the states' descendants, without depending on them
            self.data[SUMMED] = self.summed.each("lower")
        if is_conditional:
            self.remarks.append(f"and given the drawn values of {listing(self.summed.names + self.sampled.names)}")
            return
        if plan:
            sums = sum_out(self.summed, plan, self.cells, self.terms, states[SUMMED], given(KEY, ()))
            self.outputs["likelihood", self._title(self.summed, f"{listing(self.summed.names)} summed out")] = (
                sums.pointwise
            )
            self.outputs["states", SUMMED] = sums.drawn
            self.outputs |= {("derived", AT_CUTOFF): sums.at_cutoff} if sums.at_cutoff else {}
        if self.sampled.count:
            self._add_sampled(states[SAMPLED])
        others = [
            self.terms[piece] for piece in self.laws if piece in scored or piece.role in (Role.STATE, Role.SOLVED)
        ]
        others = [term for term in others if term not in [self.terms[piece] for piece in self.summed.factors]]
        if others:
            self.outputs["extra", ""] = defer(_total, others, (), 1.0)

    @property
    def observations(self) -> int:
        return sum(int(piece.variable.known[piece.cells].sum()) for piece in self.laws)

    def _name(self, piece: Piece, kind: str = "") -> str:
        """Its variable's, if it is all of that; and otherwise one that no node can have."""
        name = piece.variable.name
        if kind or not (piece.is_whole() and piece.shape == piece.variable.shape) or name in self.places:
            stem = f"{name} ({kind or f'line {piece.statement.place.line}'}"
            names = (f"{stem}{f', part {number}' * (number > 1)})" for number in range(1, len(self.places) + 2))
            name = next(name for name in names if name not in self.places)
        self.places[name] = str(piece.statement.place)
        return name

    def _title(self, group: Group, treatment: str) -> str:
        observed = dict.fromkeys(piece.variable.name for piece in group.factors if piece.role in _EVIDENCE)
        return f"{listing(observed)} ({treatment})"

    def _define_parameters(self, kept: dict[Piece, np.ndarray]) -> dict[str, Piece]:
        parameters = {}
        for piece in (piece for piece in self.roles.pieces if piece.role in (Role.PARAMETER, Role.PARTIAL)):
            if piece.role == Role.PARTIAL and piece.family not in ("dmnorm", "dmnorm.vcov", "dmt"):
                raise piece.statement.place.error(
                    f"A partly observed {piece.family} node is not supported. Give all of its values, or none."
                )
            cells = kept[piece] if piece in kept else piece.cells[~piece.variable.known[piece.cells]]
            kind = "missing values" if piece not in kept else "free values" * (cells.size < piece.cells.size)
            kind = "sorted" if self._is_only_sorted(piece) else kind
            parameters[name := self._name(piece, kind)] = piece
            self.sources[name] = [(piece.variable.name, cells)]
            self._sorted |= {piece.variable.name: name} if kind == "sorted" else {}
            self.cells.define_piece(piece, cells, given(name, cells.shape))
        return parameters

    def _is_only_sorted(self, piece: Piece) -> bool:
        """Values with one prior, of which the data see only sort(), have a mode for each order. One is enough."""
        law, name = law_of(piece), piece.variable.name
        if len(piece.shape) != 1 or piece.relation.event or not piece.is_whole() or piece.censor:
            return False
        if any(math.prod(value.leading) > 1 for value in (*law.arguments, *filter(None, law.bounds))):
            return False
        uses = whole_sorts = 0
        for other in self.roles.pieces:
            for part in (part for side in other.statement.right_side() for part in walk(side)):
                uses += isinstance(part, Name) and part.name == name
                if (
                    isinstance(part, Call)
                    and part.function == "sort"
                    and getattr(part.arguments[0], "name", "") == name
                ):
                    whole_sorts += other.evaluator.value(part).event == piece.shape
        return uses == whole_sorts > 0

    def _define_states(self, group: Group, states: Node) -> dict[Piece, Node]:
        """Returns a node for the total of each multinomial, whose input can be set only once all else is made."""
        start, totals = 0, {}
        for latent in group.latents:
            piece, variable = latent.piece, latent.piece.variable
            node = select(states, np.arange(start, start := start + latent.cells.size).reshape(latent.cells.shape))
            self.cells.define(variable, latent.cells, node)
            if piece.family in ("dbern", "dcat"):
                variable.span = (
                    latent.lower.min(),
                    min(latent.upper.max(), variable.span[1] if variable.span else np.inf),
                )
            if piece.relation.event:
                totals[piece] = defer(broadcast_array, [], piece.chosen.shape, piece.chosen.shape)
                others = values.reduce("sum", Value(node, node.shape[-1:]))
                self.cells.define(
                    variable, piece.cells[..., -1], values.elementwise("-", Value(totals[piece], ()), others).node
                )
        return totals

    def _declare_parameters(self) -> list[Piece]:
        """By its prior where that depends only on earlier parameters. Returns those that need a term instead."""
        priors = {
            name: self.laws[piece].shaped(self.sources[name][0][1].shape) for name, piece in self.parameters.items()
        }
        reads = {
            name: names_given([node]) if self.parameters[name].role == Role.PARAMETER else []
            for name, node in priors.items()
        }
        unsettled, scored = {SUMMED, SAMPLED}, []
        for names in ordered_components(
            {name: [read for read in own if read in priors] for name, own in reads.items()}
        ):
            for name in names:
                piece, shape = self.parameters[name], self.sources[name][0][1].shape
                if piece.role == Role.PARTIAL:
                    self.outputs["prior", name] = defer(Support, [], None, shape)
                elif name not in self._sorted.values() and unsettled.union(names).isdisjoint(reads[name]):
                    self.outputs["prior", name] = priors[name]
                else:
                    scored.append(piece)
                    if set(names).isdisjoint(reads[name]):
                        self.outputs["guide", name] = priors[name]
                        if SUMMED in reads[name]:
                            self.outputs["random states", SUMMED] = random_states(self.summed, given(SEED, ()))
                    # A bound that is not settled yet is left to the density.
                    bounds = [
                        b if b and unsettled.union(names).isdisjoint(names_given([b.node])) else None
                        for b in self.laws[piece].bounds
                    ]
                    options = (
                        Ordered if name in self._sorted.values() else FAMILIES[piece.family].support,
                        shape,
                        tuple(map(bool, bounds)),
                    )
                    self.outputs["prior", name] = defer(
                        _support, [bound.node for bound in bounds if bound], None, *options
                    )
        if not priors:  # everything is discrete or simulated, but the sampler needs something to move
            self.outputs["prior", "(no parameter)"] = defer(Normal, [], None)
        return scored

    def _add_likelihood(self, left_out: dict[Piece, Any]) -> list[Piece]:
        """Returns the pieces that only constrain the parameters."""
        regular, constraints = defaultdict(list), []
        for piece, law in self.laws.items():
            if piece.role not in _EVIDENCE:
                continue
            if piece.family in OBSERVABLE_FUNCTIONS:
                constraints += [piece] * bool(names_given([law.whole]))
            elif piece in left_out:
                continue
            elif kind := {Role.PARTIAL: "partly observed", Role.CENSORED: "censored"}.get(piece.role) or trick_of(
                piece, law
            ):
                self.outputs["likelihood", self._name(piece, kind)] = counted_terms([piece], self.terms)
                self.remarks += [f"with the constant of the {kind} included"] * kind.endswith("trick")
            else:
                regular[piece if piece.relation.event else piece.variable].append(piece)
        for pieces in regular.values():
            name = self._name(pieces[0]) if pieces[0].relation.event else pieces[0].variable.name
            self.places.setdefault(name, str(pieces[0].statement.place))
            self.outputs["likelihood", name], self.data[name] = entry_of(pieces, self.laws)
        return constraints

    def _add_sampled(self, states: Node) -> None:
        group = self.sampled
        if evidence := [p for p in group.factors if p.role in _EVIDENCE and p.family not in OBSERVABLE_FUNCTIONS]:
            self.outputs["likelihood", self._title(group, f"given {listing(group.names)}")] = counted_terms(
                evidence, self.terms
            )
        self.outputs["sweep", ""] = sweep_node(group, self.terms, states, given(SEED, ()))
        self.outputs["derived", SAMPLED] = defer(_as_whole_numbers, [states], states.shape)
        self.outputs["derived", IMPOSSIBLE] = defer(
            _is_penalised, [flatten([self.terms[p] for p in group.factors])], ()
        )

    def _add_derived(self, monitor: Sequence[str] | None) -> tuple[str, ...]:
        sampled = [
            piece for piece in self.roles.pieces if piece in self.parameters.values() or piece in self.sampled.factors
        ]
        unknowns = {piece.variable.name for piece in sampled if piece.role != Role.OBSERVED}
        largest = max(
            (piece.chosen.size for piece in self.laws if piece.role == Role.OBSERVED), default=_REPORTED_CELLS + 1
        )
        few = min(max(largest - 1, 4), _REPORTED_CELLS)
        random = (piece.variable for piece in self.roles.pieces if piece.role != Role.OBSERVED)
        usual = (v.name for v in random if v.name in unknowns or (len(v.known) <= few and not v.in_data))
        reported = tuple(dict.fromkeys(usual if monitor is None else monitor))
        for name in reported:
            if name == "deviance" and name not in self.variables:
                evidence = [term for piece, term in self.terms.items() if piece.role in _EVIDENCE]
                self.outputs["derived", name] = defer(_total, evidence, (), -2.0)
            elif name not in self.variables or not math.prod(self.variables[name].shape):
                raise unknown_name("node to monitor named", name, [*self.variables, "deviance"])
            elif name in self._sorted:
                ordered = given(self._sorted[name], self.variables[name].shape)
                self.outputs["derived", name] = defer(jax.random.permutation, [given(KEY, ()), ordered], ordered.shape)
            elif name not in self.parameters:
                self.outputs["derived", name] = self.cells.read_fully(
                    self.variables[name], self.variables[name].all_cells()
                )
        return reported


def _support(kind: type[Support], shape: Shape, sides: tuple[bool, bool], *bounds: Array) -> Support:
    lower, upper = both_sides(sides, bounds)
    if kind is Ordered:
        return OrderedWithin(Interval(lower, upper, shape))
    return kind(shape) if kind.event_ndim else Interval(lower, upper, shape)


def _total(factor: float, *terms: Array) -> Array:
    return factor * sum((jnp.sum(term) for term in terms), jnp.zeros(()))


def _as_whole_numbers(states: Array) -> Array:
    return states.astype(np.int32)


def _is_penalised(terms: Array) -> Array:
    return jnp.any(terms <= -PENALTY)
