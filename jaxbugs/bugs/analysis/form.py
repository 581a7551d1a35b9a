"""What a model's text and the names in its data settle, whatever their sizes and values. It is worked out once."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from jaxbugs.bugs.analysis.ordering import ordered_components
from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.language.syntax import Name, Statement, Tree, walk
from jaxbugs.errors import unknown_name


@dataclass(frozen=True)
class Form:
    order: tuple[str, ...]  # the variables in use, each after those that it reads unless they form a cycle
    statements: Mapping[str, tuple[Statement, ...]]  # by the variable on their left
    declarations: Mapping[str, Name]
    from_data: frozenset[str]  # the data, and what is computed from them


@functools.lru_cache(maxsize=64)
def form_of(tree: Tree, data_names: tuple[str, ...]) -> Form:
    statements: dict[str, tuple[Statement, ...]] = defaultdict(tuple)
    for statement in tree.statements:
        statements[statement.target.name] += (statement,)
    statements = dict(statements)
    reads = _names_read(statements, tree.declarations)
    _refuse_unknown_names(reads, [*statements, *data_names])
    _refuse_unsupported(tree)

    needs: dict[str, list[str]] = {name: [read.name for read in own] for name, own in reads.items()}
    for name in [name for own in needs.values() for name in own]:
        needs.setdefault(name, [])
    return Form(
        order=tuple(name for component in ordered_components(needs) for name in component),
        statements=statements,
        declarations={declared.name: declared for declared in tree.declarations},
        from_data=_computed_from(tree, data_names),
    )


def _names_read(
    statements: Mapping[str, tuple[Statement, ...]], declarations: Collection[Name]
) -> dict[str, list[Name]]:
    """For each variable, what its statements and its declaration read."""
    reads = {name: [read for statement in own for read in statement.names_read()] for name, own in statements.items()}
    for declared in declarations:
        is_read = any(read.name == declared.name for own in reads.values() for read in own)
        if is_read or declared.name in reads:
            sizes = [part for part in walk(declared) if isinstance(part, Name) and part is not declared]
            reads[declared.name] = reads.get(declared.name, []) + sizes
    return reads


def _refuse_unknown_names(reads: Mapping[str, list[Name]], known: list[str]) -> None:
    is_known = set(known)
    for read in (read for own in reads.values() for read in own):
        if read.name not in is_known:
            error = unknown_name("node or data entry", read.name, known)
            raise read.place.error(f"{error} Define it in the model, or give it as data.")


def _refuse_unsupported(tree: Tree) -> None:
    for statement in tree.statements:
        call = statement.distribution
        if call and call.function not in FAMILIES:
            raise call.place.error(str(unknown_name("supported distribution", call.function, FAMILIES)))
        if call and statement.in_data_block:
            raise statement.place.error(
                "A stochastic node in a data block is not supported. Simulate the data beforehand."
            )


def _computed_from(tree: Tree, names: Collection[str]) -> frozenset[str]:
    readers = defaultdict(set)
    for statement in tree.statements:
        for name in () if statement.distribution else statement.values_read(with_loops=False):
            readers[name].add(statement.target.name)
    found = set(names)
    waiting = list(names)
    while waiting:
        new = readers[waiting.pop()] - found
        found |= new
        waiting += new
    return frozenset(found)
