"""Lays a model out for simulation from its prior: which of the data are responses, and which are given values.

A stochastic variable in the data is a *given value* if the model goes on from it to other data, or to a stochastic
variable that shares no parameter with it. Otherwise it is a *response*, which is simulated. So a forecast or a
replicate, which shares the response's parameters, does not turn the response into a given value.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from jaxbugs.bugs.layout import Layout, Relation
from jaxbugs.bugs.lineage import ancestors
from jaxbugs.bugs.syntax import Tree
from jaxbugs.model.values import Data

_RECORDINGS = ("dinterval", "dround")  # they say how a response was measured, and are no further stage of the model


def simulation_layout(tree: Tree, data: Data, is_joint: bool) -> tuple[Layout, tuple[str, ...]]:
    """The layout in which no stochastic node is observed, and the names of the stochastic variables.

    With `is_joint`, a given value is simulated too if its prior has simulated parameters. Holding it fixed would not
    give a draw from the model's joint distribution, since it is evidence about those parameters.
    """
    layout = Layout(tree, data)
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
    layout = Layout(tree, blanked)
    layout.relations = [part for relation in layout.relations for part in _without_given_cells(relation, given)]
    return layout, names


def _given_values(layout: Layout, above: Mapping[str, set[str]]) -> set[str]:
    """`above` holds the stochastic ancestors of each stochastic variable."""
    parents = {name: own.intersection(above) for name, own in ancestors(layout, barriers=above).items()}
    stages = {relation.variable.name for relation in layout.relations if relation.family not in (None, *_RECORDINGS)}

    def leads_to(name: str, other: str) -> bool:
        # Variables that feed each other over time, as predator and prey do, are one stage.
        is_below = name in above[other] and other not in above[name]
        shared_parameters = (parents[name] & parents[other]) - {name}
        return is_below and (layout.variables[other].in_data or not shared_parameters)

    in_data = [name for name in above if layout.variables[name].in_data]
    return {name for name in in_data if any(leads_to(name, other) for other in stages)}


def _without_given_cells(relation: Relation, given: set[str]) -> Iterator[Relation]:
    """The turns of a relation that are still to be simulated. With no prior, a given cell is plain data."""
    variable = relation.variable
    if not relation.family or variable.name not in given:
        yield relation
        return
    known = variable.known[relation.cells].reshape(relation.turns.size, -1)
    if np.any(known.any(1) != known.all(1)):
        raise relation.statement.place.error(
            f"Part of a multivariate {variable.name} is given, so it cannot be simulated. Give all of it, or none."
        )
    if not known.all():
        yield relation.part(relation.turns.choose(~known.all(1).reshape(relation.turns.shape)))
