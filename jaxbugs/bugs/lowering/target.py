"""The fifth pass: every output of the model's program, as a symbol."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs.analysis.observations import check_values
from jaxbugs.bugs.analysis.pieces import SCORED, Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.lowering import derived, states
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.likelihood import likelihood_of
from jaxbugs.bugs.lowering.making import make_the_rest
from jaxbugs.bugs.lowering.names import Names, Output, Outputs
from jaxbugs.bugs.lowering.parameters import Parameter, declare_parameters, define_parameters
from jaxbugs.bugs.lowering.terms import Term, Use, term_of, total_of
from jaxbugs.bugs.lowering.treatment import Treatment
from jaxbugs.bugs.lowering.tricks import limit_alarms
from jaxbugs.bugs.states.groups import Group
from jaxbugs.bugs.states.latents import Latent
from jaxbugs.bugs.states.plan import Plan
from jaxbugs.bugs.symbolic.selection import flatten
from jaxbugs.bugs.symbolic.symbols import Symbol, defer, given, names_given
from jaxbugs.errors import listing
from jaxbugs.model.states import Alarm


@dataclass(frozen=True)
class Nodes:
    """The symbol behind every node."""

    cells: Cells
    parameters: Sequence[Parameter]
    blocks: Mapping[Latent, Symbol]
    names: Names


@dataclass(frozen=True)
class Target:
    roles: Roles
    plan: Plan[Treatment]
    nodes: Nodes
    terms: Mapping[Piece, Term]
    outputs: Outputs
    observed: Mapping[str, np.ndarray]  # the values of each entry of the likelihood that is a distribution
    reported: tuple[str, ...]
    alarms: tuple[Alarm, ...]
    remarks: tuple[str, ...]  # on the likelihood
    warnings: tuple[str, ...]  # about the data


def define_nodes(roles: Roles, all_states: Group, may_sort: bool = True) -> Nodes:
    layout = roles.graph.layout
    cells = Cells(roles.graph.vertices)
    names = Names()
    for variable in map(layout.variables.__getitem__, sorted(layout.supplied)):
        cells.define(variable, variable.all_cells(), given(variable.name, variable.shape))
    parameters = define_parameters(roles, cells, names, may_sort)
    blocks = states.define_states(all_states, cells, names)
    make_the_rest(roles, cells)
    return Nodes(cells, parameters, blocks, names)


def lower(roles: Roles, plan: Plan[Treatment], monitor: Sequence[str] | None) -> Target:
    """A plan with no assignments gives the model given its states, whose responses all have plain distributions."""
    nodes = define_nodes(roles, plan.states)
    uses = states.uses_of(plan)
    terms = {piece: term_of(piece, nodes.cells.read, uses.get(piece, Use.PLAIN)) for piece in roles.with_role(*SCORED)}
    warnings = _check_responses(terms.values())

    priors, undeclared = declare_parameters(nodes.parameters, terms, names_given(nodes.blocks.values()))
    scattered = states.scattered_blocks(plan, nodes.blocks, priors)
    treatments = states.apply_treatments(plan, nodes.blocks, nodes.cells, terms)

    # Each term counts once: in a declared prior, in a treatment's entry, in an entry of its own, or among the others.
    left = [term for piece, term in terms.items() if piece not in treatments.absorbed]
    likelihood = likelihood_of([term for term in left if term.piece.is_response], nodes.names)
    others = [term for term in left if term.piece in undeclared or _is_other_term(term)]
    other_terms: Outputs = {(Output.OTHER_TERMS, ""): total_of(others)} if others else {}

    alarms = treatments.alarms + limit_alarms((term.piece, term.law) for term in terms.values())
    reported = _usual_monitor(roles, plan, nodes) if monitor is None else tuple(dict.fromkeys(monitor))
    reports = derived.derived_outputs(reported, roles, nodes.cells, nodes.parameters, terms)
    density = priors | scattered | likelihood.outputs | treatments.outputs | other_terms
    return Target(
        roles=roles,
        plan=plan,
        nodes=nodes,
        terms=terms,
        outputs=density | _alarm_outputs(alarms) | reports,
        observed=likelihood.observed,
        reported=reported,
        alarms=tuple({alarm.name: alarm for alarm, _ in alarms}.values()),
        remarks=(*dict.fromkeys(likelihood.remarks), *_remarks_on_states(plan)),
        warnings=warnings,
    )


def _check_responses(terms: Iterable[Term]) -> tuple[str, ...]:
    warnings = []
    for piece, law, _ in terms:
        if piece.role == Role.OBSERVED and not piece.family.is_log_likelihood:
            warnings += check_values(piece, law)
    return tuple(warnings)


def _usual_monitor(roles: Roles, plan: Plan[Treatment], nodes: Nodes) -> tuple[str, ...]:
    parameters = [parameter.piece for parameter in nodes.parameters]
    sampled_states = [latent.piece for group in plan.groups(is_sampled=True) for latent in group.latents]
    return derived.usual_monitor(roles, parameters + sampled_states)


def _is_other_term(term: Term) -> bool:
    """Neither a parameter's prior nor a response: the prior of a state or of a solved node, or a constraint."""
    piece = term.piece
    is_constraint = piece.family.observable is not None and bool(names_given([term.law.distribution]))
    return piece.role in (Role.STATE, Role.SOLVED) or is_constraint


def _alarm_outputs(alarms: Sequence[tuple[Alarm, Symbol]]) -> Outputs:
    """An alarm that is raised in several places holds if any of them does."""
    names = dict.fromkeys(alarm.name for alarm, _ in alarms)
    flags = {name: flatten([symbol for alarm, symbol in alarms if alarm.name == name]) for name in names}
    return {(Output.ALARM, name): defer(jnp.any, [own], ()) for name, own in flags.items()}


def _remarks_on_states(plan: Plan[Treatment]) -> list[str]:
    """The states that the likelihood is given, unless the names of its entries say so."""
    given_states = [] if plan.assignments else plan.states.names
    integrated = {piece for group in plan.groups(is_sampled=False) for piece in group.scopes}
    for group in plan.groups(is_sampled=True):
        if not integrated.isdisjoint(group.scopes):
            given_states += group.names
    return [f"and given the drawn values of {listing(given_states)}"] if given_states else []
