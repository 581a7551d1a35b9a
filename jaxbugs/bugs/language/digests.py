"""Digests of a BUGS model, from its syntax tree. Comments, spacing and the file's name do not affect them."""

import functools
import hashlib
import json
from typing import Any

from jaxbugs.bugs.language import dialects
from jaxbugs.bugs.language.families import is_log_likelihood
from jaxbugs.bugs.language.syntax import Call, Expression, Name, Number, Statement, Tree, needed_for


@functools.lru_cache(maxsize=64)
def digest(tree: Tree, dialect: str | None, given: frozenset[str] | None = None) -> str:
    """Of the whole model, or of the part that defines the density when the variables `given` are data or parameters.

    The dialect counts only where it changes the reading. Where the data are left to decide it, both readings count.
    """
    readings = [dialects.as_openbugs(tree) if dialect == "openbugs" else tree]
    if dialect is None and dialects.ambiguity(tree):
        readings.append(dialects.as_openbugs(tree))
    if given is not None:
        readings = [_density_part(reading, given) for reading in readings]
    spellings = sorted({_spell_tree(reading) for reading in readings})
    return hashlib.sha256("\n".join(spellings).encode()).hexdigest()


def _density_part(tree: Tree, given: frozenset[str]) -> Tree:
    """The statements of each variable that may be scored, and of all that those read. The rest only derive."""
    # A model can give itself an observation, as the zeros trick does in a data block.
    known = given | {s.target.name for s in tree.statements if s.in_data_block or not s.distribution}
    scored = [
        statement.target.name
        for statement in tree.statements
        if statement.distribution and (statement.target.name in known or is_log_likelihood(statement))
    ]
    return needed_for(tree, scored)


def _spell_tree(tree: Tree) -> str:
    statements = [_spell_statement(statement) for statement in tree.statements]
    declarations = [_spell(declared) for declared in tree.declarations]
    return json.dumps([statements, declarations])


def _spell_statement(statement: Statement) -> list[Any]:
    limits = statement.limits
    return [
        "data" if statement.in_data_block else "model",
        [[loop.counter, _spell(loop.values)] for loop in statement.loops],
        _spell(statement.target),
        "~" if statement.distribution else "<-",
        _spell(statement.value),
        limits and [limits.kind, _spell(limits.lower), _spell(limits.upper)],
    ]


def _spell(expression: Expression | None) -> Any:
    """As nested lists that two expressions share only if they are the same."""
    if isinstance(expression, Number):
        return expression.value
    if isinstance(expression, Call):
        return ["call", expression.function, *map(_spell, expression.arguments)]
    if isinstance(expression, Name):
        return ["name", expression.name, *map(_spell, expression.indices or ())]
    return None
