"""Which variables each variable depends on, taking each array as a whole."""

from collections.abc import Collection

from jaxbugs.bugs.analysis.relations import Layout


def ancestors(layout: Layout, barriers: Collection[str] = ()) -> dict[str, set[str]]:
    """For each variable, those whose values it depends on. The search does not go on above a barrier."""
    reads: dict[str, set[str]] = {name: set() for name in layout.variables}
    for relation in layout.relations:
        reads[relation.variable.name] |= relation.statement.values_read()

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
