"""Lays a model out for simulation from its prior: which of the data are responses, and which are given values.

A stochastic variable in the data is a *given value* if the model goes on from it to other data, or to a stochastic
variable that shares no parameter with it. Otherwise it is a *response*, which is simulated. So a forecast or a
replicate, which shares the response's parameters, does not turn the response into a given value.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.analysis.pieces import Role
from jaxbugs.bugs.analysis.relations import Layout, Relation
from jaxbugs.bugs.analysis.roles import Roles
from jaxbugs.bugs.language.families import Observable
from jaxbugs.bugs.language.syntax import Tree
from jaxbugs.bugs.views.lineage import ancestors
from jaxbugs.model.values import Data

# They say how a response was measured, and are no further stage of the model.
_RECORDINGS = (Observable.INTERVAL, Observable.ROUNDING)


def simulation_layout(tree: Tree, data: Data, is_joint: bool) -> tuple[Layout, tuple[str, ...]]:
    """The layout in which no stochastic node is observed, and the names of the stochastic variables.

    With `is_joint`, a given value is simulated too if its prior has simulated parameters. Holding it fixed would not
    give a draw from the model's joint distribution, since it is evidence about those parameters.
    """
    layout = lay_out(tree, data)
    stochastic = [relation for relation in layout.relations if relation.family]
    names = tuple(dict.fromkeys(relation.variable.name for relation in stochastic))
    above = {name: own.intersection(names) for name, own in ancestors(layout).items() if name in names}
    given = _given_values(layout, above)
    if is_joint:
        complete = {name for name in given if layout.variables[name].known.all()}
        given = {name for name in given if above[name] <= complete}

    blanked = dict(data)
    for relation in stochastic:
        name = relation.variable.name
        if relation.variable.in_data and name not in given:
            blanked[name] = blanked[name].astype(float)
            blanked[name].flat[relation.cells.ravel()] = np.nan
    layout = lay_out(tree, blanked)
    relations = tuple(part for relation in layout.relations for part in _without_given_cells(relation, given))
    return replace(layout, relations=relations), names


def refuse_observations(roles: Roles) -> None:
    """Any that are left in a simulation's layout come from the text."""
    for piece in roles.with_role(Role.OBSERVED, Role.CENSORED):
        raise piece.statement.place.error(
            "This statement observes what the model itself defines, so it cannot be simulated."
        )


def _given_values(layout: Layout, above: Mapping[str, set[str]]) -> set[str]:
    """`above` holds the stochastic ancestors of each stochastic variable."""
    parents = {name: own.intersection(above) for name, own in ancestors(layout, barriers=above).items()}
    stages = {own.variable.name for own in layout.relations if own.family and own.family.observable not in _RECORDINGS}

    def leads_to(name: str, other: str) -> bool:
        # Variables that feed each other over time, as predator and prey do, are one stage.
        is_below = name in above[other] and other not in above[name]
        shared_parameters = (parents[name] & parents[other]) - {name}
        return is_below and (layout.variables[other].in_data or not shared_parameters)

    in_data = [name for name in above if layout.variables[name].in_data]
    return {name for name in in_data if any(leads_to(name, other) for other in stages)}


def _without_given_cells(relation: Relation, given: set[str]) -> Iterator[Relation]:
    """The instances of a relation that are still to be simulated. With no prior, a given cell is plain data."""
    variable = relation.variable
    if not relation.family or variable.name not in given:
        yield relation
        return
    known = relation.known_cells()
    if np.any(known.any(1) != known.all(1)):
        raise relation.statement.place.error(
            f"Part of a multivariate {variable.name} is given, so it cannot be simulated. Give all of it, or none."
        )
    if not known.all():
        yield relation.at(relation.instances.choose(~known.all(1).reshape(relation.instances.shape)))
