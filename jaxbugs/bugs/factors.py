"""Text in the data of a BUGS model, where it serves as an index: `alpha[site[i]]`, with `max(site)` groups."""

from collections import defaultdict
from typing import Any

from jaxbugs.bugs.syntax import Call, Name, Number, Tree, map_children, rewritten
from jaxbugs.model.factors import Axis, Factors, name_axes, with_codes
from jaxbugs.model.values import Data, is_text, levels_entry


def read_factors(tree: Tree, data: Data) -> tuple[Tree, Data, Factors]:
    """The model and the data with codes for labels. Text that has any other use stays text, to be refused."""
    if not (text := {name for name, array in data.items() if is_text(array)}):
        return tree, data, {}
    indexed: dict[str, list[Axis]] = defaultdict(list)
    links: list[tuple[Axis, Axis]] = []
    uses, proper = set(), set()
    for statement in tree.statements:
        along: dict[str, Axis] = {}  # the first axis that each counter indexes
        counters = {loop.counter for loop in statement.loops}
        for part in statement.expressions():
            if counted := _counted(part):
                proper.add(counted)
            if not isinstance(part, Name):
                continue
            if part.name in text - counters:
                uses.add(part)
            for axis, index in enumerate(part.indices or ()):
                if isinstance(index, Name) and index.name in counters:
                    links.append((along.setdefault(index.name, (part.name, axis)), (part.name, axis)))
                elif isinstance(index, Name):
                    proper.add(index)
                    indexed[index.name].append((part.name, axis))
    names = sorted({use.name for use in uses} - {use.name for use in uses - proper})
    coded = with_codes(data, names, first=1)

    def count_levels(part: Any) -> Any:
        """As a constant, which holds for predictions at some of the levels too."""
        if (counted := _counted(part)) and counted.name in names and part.function == "max":
            return Number(len(coded[levels_entry(counted.name)]), part.place)
        return map_children(part, count_levels)

    return rewritten(tree, count_levels), coded, name_axes({name: indexed[name] for name in names}, links, coded, data)


def _counted(part: Any) -> Name | None:
    """The whole array that this takes the largest value or the length of."""
    if isinstance(part, Call) and part.function in ("max", "length") and len(part.arguments) == 1:
        [argument] = part.arguments
        return argument if isinstance(argument, Name) and not any(argument.indices or ()) else None
    return None
