"""Adds to a model a replicate of one response, made from latent states that are drawn afresh.

States that were drawn given the data absorb any differences between sites, so replicates made from them hide those
differences. Here the statements from the states down to the response are written a second time under new names, as
a user would write `N.new` and `y.new`. Nothing is observed below the copies, so they are simulated after sampling,
and the posterior is unchanged. These are the mixed replicates of Gelman, Meng and Stern (1996).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.analysis.relations import Layout
from jaxbugs.bugs.language.syntax import Name, Statement, Tree, map_children, rewritten
from jaxbugs.bugs.views.lineage import ancestors
from jaxbugs.model.values import Data

_LEAST_STATES = 10  # fewer are switches of the whole model, which keep their drawn values as parameters do


def with_replicate(tree: Tree, data: Data, response: str) -> tuple[Tree, Data, tuple[str, ...]]:
    """The longer model, its data, and the name of the replicate; or no name, if no states can be drawn afresh."""
    layout = lay_out(tree, data)
    above = ancestors(layout)
    states = _states_among(layout, above.get(response, set()) - {response})
    below = {name for name in above if above[name] & states}
    if not states or _has_constraint(layout, below - states):
        return tree, data, ()

    copied = (states | below) & (above[response] | {response})
    statements = [_copy(statement, copied) for statement in tree.statements if statement.target.name in copied]
    declarations = [replace(name, name=_copy_of(name.name)) for name in tree.declarations if name.name in copied]
    longer = replace(tree, statements=(*tree.statements, *statements), declarations=(*tree.declarations, *declarations))
    # Cells that no statement defines, such as an animal's first capture, are constants of the copy too.
    constants = {_copy_of(name): data[name].astype(float) for name in sorted(copied) if name in data}
    for relation in layout.relations:
        name = _copy_of(relation.variable.name)
        if name in constants:
            constants[name].flat[relation.cells.ravel()] = np.nan
    return longer, data | constants, (_copy_of(response),)


def _states_among(layout: Layout, names: set[str]) -> set[str]:
    """The discrete variables that have a cell for each site or animal, and are not wholly observed."""
    return {
        relation.variable.name
        for relation in layout.relations
        if relation.variable.name in names
        and relation.family
        and relation.family.is_discrete
        and relation.variable.size >= _LEAST_STATES
        and not relation.variable.known[relation.cells].all()
    }


def _has_constraint(layout: Layout, names: set[str]) -> bool:
    """Whether dummy data may restrict the states, so that their own statements are not their whole prior."""
    for relation in layout.relations:
        if relation.family and relation.variable.name in names:
            variable = relation.variable
            is_dummy = len(np.unique(variable.values[variable.known])) == 1
            if is_dummy or relation.family.is_log_likelihood or relation.family.observable:
                return True
    return False


def _copy_of(name: str) -> str:
    return f"{name} (replicate)"  # which no node can be called


def _copy(statement: Statement, copied: set[str]) -> Statement:
    renamed = copied - {loop.counter for loop in statement.loops}

    def rename(part: Any) -> Any:
        part = map_children(part, rename)
        return replace(part, name=_copy_of(part.name)) if isinstance(part, Name) and part.name in renamed else part

    return rewritten(Tree((statement,)), rename).statements[0]
