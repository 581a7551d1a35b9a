"""The passes of the compiler, in their order. Each makes a frozen record from the one before."""

from dataclasses import replace

from jaxbugs.bugs.analysis.dependence import connect
from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.analysis.observations import check_names
from jaxbugs.bugs.analysis.relations import Layout
from jaxbugs.bugs.analysis.roles import Roles, assign_roles
from jaxbugs.bugs.language.syntax import Tree
from jaxbugs.bugs.lowering.target import Target, lower
from jaxbugs.bugs.lowering.treatment import Treatment
from jaxbugs.bugs.states.groups import find_states, list_states
from jaxbugs.bugs.states.plan import Plan, plan_states
from jaxbugs.bugs.treatments import TREATMENTS
from jaxbugs.bugs.views.replication import with_replicate
from jaxbugs.bugs.views.simulation import refuse_observations, simulation_layout
from jaxbugs.model.model import Request
from jaxbugs.model.values import Data

_SPLITTING = "splitting"  # a group into hard states and easy ones
_REAL_STATES = "real states"  # for the animals that were never seen


def methods_for(request: Request) -> tuple[str, ...]:
    """Those that may be used for states."""
    return request.methods or (*(treatment.name for treatment in TREATMENTS), _SPLITTING, _REAL_STATES)


def compile_layout(layout: Layout, request: Request) -> Target:
    graph = connect(layout)
    roles = assign_roles(graph, has_real_states=_REAL_STATES in methods_for(request))
    plan = _plan(roles, request)
    return lower(roles, plan, request.monitor)


def _plan(roles: Roles, request: Request) -> Plan[Treatment]:
    if request.view == "conditional":
        return Plan(list_states(roles), ())
    methods = methods_for(request)
    treatments = [treatment for treatment in TREATMENTS if treatment.name in methods]
    return plan_states(find_states(roles, request.widening), treatments, may_split=_SPLITTING in methods)


def compile_tree(tree: Tree, data: Data, request: Request) -> Target:
    """Each view is a layout of its own, which then goes through the same passes."""
    if request.view == "replicate":
        tree, data, replicate = with_replicate(tree, data, *request.monitor or ())
        return compile_layout(
            lay_out(tree, data, request.varying), request._replace(view="conditional", monitor=replicate)
        )
    if request.view in ("prior", "joint"):
        layout, stochastic = simulation_layout(tree, data, is_joint=request.view == "joint")
        target = compile_layout(layout, request._replace(monitor=stochastic))
        refuse_observations(target.roles)
        return target
    target = compile_layout(lay_out(tree, data, request.varying), request)
    if request.view == "conditional" or request.varying:
        return target
    return replace(target, warnings=(*check_names(target.roles, data), *target.warnings))
