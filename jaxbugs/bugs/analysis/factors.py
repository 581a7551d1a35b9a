"""Text in the data of a BUGS model, where it serves as an index: `alpha[site[i]]`, with `max(site)` groups."""

from collections import defaultdict
from typing import NamedTuple

from jaxbugs.bugs.language.syntax import Call, Expression, Name, Number, Tree, map_children, rewritten
from jaxbugs.model.factors import Axis, Factors, name_axes, with_codes
from jaxbugs.model.values import Data, is_text, levels_entry


class _Uses(NamedTuple):
    indexed: dict[str, list[Axis]]  # for each name, the axes of which it is the index
    links: list[tuple[Axis, Axis]]  # axes that one counter runs along
    other: set[str]  # names that are read as more than an index or a count


def read_factors(tree: Tree, data: Data) -> tuple[Tree, Data, Factors]:
    """The model and the data with codes for labels. Text that has any other use stays text, to be refused."""
    text = {name for name, array in data.items() if is_text(array)}
    if not text:
        return tree, data, {}
    uses = _find_uses(tree)
    read = {name.name for statement in tree.statements for name in statement.names_read()}
    names = sorted((text & read) - uses.other)
    coded = with_codes(data, names, first=1)

    def count_levels(part: Expression) -> Expression:
        """As a constant, which holds for predictions at some of the levels too."""
        counted = _counted(part)
        if counted and counted.name in names and isinstance(part, Call) and part.function == "max":
            return Number(len(coded[levels_entry(counted.name)]), part.place)
        return map_children(part, count_levels)

    factors = name_axes({name: uses.indexed[name] for name in names}, uses.links, coded, data)
    return rewritten(tree, count_levels), coded, factors


def _find_uses(tree: Tree) -> _Uses:
    uses = _Uses(defaultdict(list), [], set())
    for statement in tree.statements:
        counters = {loop.counter for loop in statement.loops}
        parts = list(statement.expressions())
        names = [part for part in parts if isinstance(part, Name) and part.name not in counters]
        as_factor = set(map(_counted, parts))
        first_axis: dict[str, Axis] = {}  # that each counter indexes
        for name in names:
            for axis, index in enumerate(name.indices or ()):
                if isinstance(index, Name) and index.name in counters:
                    uses.links.append((first_axis.setdefault(index.name, (name.name, axis)), (name.name, axis)))
                elif isinstance(index, Name):
                    as_factor.add(index)
                    uses.indexed[index.name].append((name.name, axis))
        uses.other.update(name.name for name in names if name not in as_factor)
    return uses


def _counted(part: Expression) -> Name | None:
    """The whole array that this takes the largest value or the length of."""
    if isinstance(part, Call) and part.function in ("max", "length") and len(part.arguments) == 1:
        [argument] = part.arguments
        return argument if isinstance(argument, Name) and not any(argument.indices or ()) else None
    return None
