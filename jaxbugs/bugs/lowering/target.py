"""The fifth pass: every output of the model's program, as a symbol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxbugs.bugs.analysis.observations import check_values
from jaxbugs.bugs.analysis.pieces import EVIDENCE, SCORED, Piece, Role
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.lowering import derived, states
from jaxbugs.bugs.lowering.cells import Cells
from jaxbugs.bugs.lowering.likelihood import likelihood_of
from jaxbugs.bugs.lowering.making import make_the_rest
from jaxbugs.bugs.lowering.names import Names, Output, Outputs
from jaxbugs.bugs.lowering.parameters import Parameter, declare_parameters, define_parameters
from jaxbugs.bugs.lowering.terms import Term, Use, term_of, total_of
from jaxbugs.bugs.lowering.treatment import Treatment
from jaxbugs.bugs.lowering.tricks import limit_alarm, may_pass_limit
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
    responses = [own for own in terms.values() if own.piece.role == Role.OBSERVED]
    warnings = [
        warning
        for term in responses
        if not term.piece.family.is_log_likelihood
        for warning in check_values(term.piece, term.law)
    ]

    outputs, undeclared = declare_parameters(nodes.parameters, terms, names_given(nodes.blocks.values()))
    guides = [symbol for (kind, _), symbol in outputs.items() if kind is Output.GUIDE]
    if plan.assignments:
        outputs |= states.scattered_blocks(plan, nodes.blocks, names_given(guides))
    treatments = states.apply_treatments(plan, nodes.blocks, nodes.cells, terms)
    left = [term for piece, term in terms.items() if piece not in treatments.absorbed]
    evidence = [term for term in left if term.piece.role in EVIDENCE and not term.piece.family.observable]
    likelihood = likelihood_of(evidence, nodes.names)
    outputs |= likelihood.outputs | treatments.outputs
    others = [term for term in left if term.piece in undeclared or _is_other_term(term)]
    if others:
        outputs[Output.OTHER_TERMS, ""] = total_of(others)

    alarms = treatments.alarms + [
        limit_alarm(own.piece, own.law) for own in responses if may_pass_limit(own.piece, own.law)
    ]
    outputs |= _alarm_outputs(alarms)
    sampled = [parameter.piece for parameter in nodes.parameters]
    sampled += [latent.piece for own in plan.assignments if own.treatment.is_sampled for latent in own.group.latents]
    reported = derived.usual_monitor(roles, sampled) if monitor is None else tuple(dict.fromkeys(monitor))
    outputs |= derived.derived_outputs(reported, roles, nodes.cells, nodes.parameters, terms)
    return Target(
        roles=roles,
        plan=plan,
        nodes=nodes,
        terms=terms,
        outputs=outputs,
        observed=likelihood.observed,
        reported=reported,
        alarms=tuple({alarm.name: alarm for alarm, _ in alarms}.values()),
        remarks=(*dict.fromkeys(likelihood.remarks), *_remarks_on_states(plan)),
        warnings=tuple(warnings),
    )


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
    integrated = {piece for own in plan.assignments if not own.treatment.is_sampled for piece in own.group.scopes}
    for assignment in plan.assignments:
        if assignment.treatment.is_sampled and not integrated.isdisjoint(assignment.group.scopes):
            given_states += assignment.group.names
    return [f"and given the drawn values of {listing(given_states)}"] if given_states else []
