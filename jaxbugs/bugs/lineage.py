"""Which variables each variable depends on, taking each array as a whole."""

from collections.abc import Collection

from jaxbugs.bugs.layout import Layout
from jaxbugs.bugs.syntax import Call, Statement, walk


def ancestors(layout: Layout, barriers: Collection[str] = ()) -> dict[str, set[str]]:
    """For each variable, those whose values it depends on. The search does not go on above a barrier."""
    reads: dict[str, set[str]] = {name: set() for name in layout.variables}
    for relation in layout.relations:
        reads[relation.variable.name] |= _values_read(relation.statement)

    def search(start: str) -> set[str]:
        found: set[str] = set()
        waiting = list(reads[start])
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                if name not in barriers:
                    waiting.extend(reads[name])
        return found

    return {name: search(name) for name in reads}


def _values_read(statement: Statement) -> set[str]:
    """length() and dim() read only a shape."""
    measures = [
        part for part in statement.expressions() if isinstance(part, Call) and part.function in ("length", "dim")
    ]
    measured = {part for call in measures for part in walk(call)}
    return {read.name for read in statement.names_read() if read not in measured}
