"""BUGS text to a tree, for JAGS, OpenBUGS and WinBUGS alike, with JAGS's order of operations."""

import functools
import re
from dataclasses import replace
from typing import Any

import lark

from jaxbugs.bugs.language.families import FAMILIES
from jaxbugs.bugs.language.syntax import Call, Expression, Limits, Loop, Name, Number, Place, Statement, Tree
from jaxbugs.errors import InputError, listing

MAX_NESTING = 200  # of expressions, where each term of a sum counts as a level
MAX_LOOPS = 16
MAX_CHARACTERS = 1_000_000
_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}

_GRAMMAR = r"""
tree: [declarations] [data_block] _heading block ";"?
_heading: "model" | "model"? _function | "model" _ASSIGN _function | _ANY_NAME _ASSIGN _function
_function: "function" "(" ")"
declarations: "var" name ("," name)* ";"?
data_block: "data" block
block: "{" (_statement | ";")* "}"
_statement: loop | deterministic | stochastic
loop: _FOR "(" NAME "in" expression ")" (block | _statement)
deterministic: (name | link) (ARROW | EQUALS) expression
link: NAME "(" name ")"
stochastic: name "~" call [limits]
limits: "%_%"? LIMIT "(" [expression] "," [expression] ")"

?expression: conjunction | expression OR conjunction -> binary
?conjunction: negation | conjunction AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: special | product TIMES special -> binary
?special: range | special SPECIAL range -> binary
?range: signed | range COLON signed -> binary
?signed: power | (PLUS | MINUS) signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | name | call | "(" expression ")" -> bracketed
name: NAME | NAME "[" [expression] ("," [expression])* "]"
call: NAME "(" (expression ("," expression)*)? ")"

_FOR.2: /for(?=\s*\()/
LIMIT.2: /[TIC](?=\s*\()/
NAME: /[A-Za-z][A-Za-z0-9._]*/
_ANY_NAME.-1: /[A-Za-z][A-Za-z0-9._]*/
NUMBER: /(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?/
_ASSIGN: /<-|=/
ARROW: "<-"
EQUALS: "="
OR: "||"
AND: "&&"
NOT: "!"
COMPARE: /[<>=!]=|<(?!-)|>/
PLUS: "+"
MINUS: "-"
TIMES: /\*(?!\*)|\//
SPECIAL: /%(?!_%)[^%\s]*%/
COLON: ":"
POWER: /\^|\*\*/
%ignore /\s+/
%ignore /#[^\n]*/
COMMENT.3: /\/\*(.|\n)*?\*\//
%ignore COMMENT
"""


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="tree", parser="lalr", maybe_placeholders=True)


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive):
    def __init__(self, file: str, lines: list[str]) -> None:
        super().__init__(visit_tokens=False)
        self.file = file
        self.lines = lines
        self.marks: set[str] = set()

    def _place(self, token: Any) -> Place:
        return Place(self.file, self.lines, token.line, token.column)

    def _depth(self, token: Any, parts: Any) -> int:
        depth = 1 + max((part.depth for part in parts if part), default=0)
        if depth > MAX_NESTING:
            raise self._place(token).error(f"An expression may nest, or add up, {MAX_NESTING} parts. Split this one.")
        return depth

    def number(self, token: Any) -> Number:
        return Number(float(token), self._place(token))

    def name(self, token: Any, *indices: Expression | None) -> Name:
        return Name(str(token), indices or None, self._place(token), self._depth(token, indices))

    def call(self, token: Any, *arguments: Expression) -> Call:
        function = "^" if token == "**" else str(token)
        self.marks.add(function)
        return Call(function, arguments, self._place(token), self._depth(token, arguments))

    def binary(self, left: Expression, token: Any, right: Expression) -> Call:
        return self.call(token, left, right)

    def unary(self, token: Any, operand: Expression) -> Expression:
        if token == "+":
            return operand
        return self.call(token.update(value="neg") if token == "-" else token, operand)

    def bracketed(self, inner: Expression) -> Expression:
        return replace(inner, is_bracketed=True) if isinstance(inner, Call) else inner

    def link(self, token: Any, target: Name) -> tuple[Any, Name]:
        if token not in _LINKS:
            raise self._place(token).error(f"{token} cannot stand on the left. The links are {listing(_LINKS)}.")
        return token.update(value=_LINKS[token]), target

    def deterministic(self, target: Any, sign: Any, value: Expression) -> list[Statement]:
        self.marks.add(str(sign))
        if isinstance(target, Name):
            return [Statement(target, value)]
        inverse_link, linked_target = target
        return [Statement(linked_target, self.call(inverse_link, value))]

    def limits(self, token: Any, lower: Expression | None, upper: Expression | None) -> Limits | None:
        self.marks.add(f"{token}()")
        return Limits(str(token), lower, upper) if lower or upper else None

    def stochastic(self, target: Name, distribution: Call, limits: Limits | None) -> list[Statement]:
        family = FAMILIES.get(distribution.function)
        if limits and family and not family.is_proper and not family.rank:  # it has nothing to renormalise
            limits = limits._replace(kind="I")
        return [Statement(target, distribution, distribution, limits)]

    def loop(self, counter: Any, values: Expression, body: list[Statement]) -> list[Statement]:
        for statement in body:
            if len(statement.loops) == MAX_LOOPS:
                raise self._place(counter).error(f"Loops may nest {MAX_LOOPS} deep.")
            if any(inner.counter == counter for inner in statement.loops):
                raise self._place(counter).error(f"A loop inside this one uses the counter {counter} too. Rename one.")
        return [replace(statement, loops=(Loop(str(counter), values), *statement.loops)) for statement in body]

    def block(self, *parts: list[Statement]) -> list[Statement]:
        return [statement for part in parts for statement in part]

    def data_block(self, body: list[Statement]) -> list[Statement]:
        self.marks.add("data block")
        return [replace(statement, in_data_block=True) for statement in body]

    def declarations(self, *names: Name) -> tuple[Name, ...]:
        self.marks.add("var block")
        return names

    def tree(self, declarations: tuple[Name, ...] | None, data: list[Statement] | None, model: list[Statement]) -> Tree:
        if not model:
            raise InputError(f"The model in {self.file} has no statements.")
        return Tree((*(data or ()), *model), declarations or (), frozenset(self.marks))


def parse(text: str, file: str) -> Tree:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{file} is over {MAX_CHARACTERS:,} characters long. Write repeated statements as loops.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    try:
        return _Builder(file, lines).transform(_parser().parse(text))
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    except lark.UnexpectedInput as error:
        place = Place(file, lines, max(error.line, 1), max(error.column, 1))
        raise place.error(_explain(error, lines[place.line - 1])) from None


def _explain(error: Any, line: str) -> str:
    expected = getattr(error, "accepts", None) or getattr(error, "allowed", None) or set()
    found = getattr(error, "token", None)
    if found is not None and found.type == "$END":
        return "The text ends too soon. " + (
            "A model is written model { ... }." if "MODEL" in expected else "Close each bracket."
        )
    found = error.char if found is None else str(found)
    if found == "\0":
        advice = "The file is not plain text. From WinBUGS, save it as .txt."
    elif "MODEL" in expected or expected == {"_ASSIGN"}:
        advice = "A model is written model { ... }."
    elif expected == {"$END"} or expected == {"$END", "SEMICOLON"}:
        advice = "The model has ended before it. Data and inits go in files of their own."
    elif re.search(r"\bif\s*\(", line):
        advice = "BUGS has no if. Use ifelse() or step()."
    elif not found.isascii():
        advice = "Word processors put in such characters. Retype it."
    else:
        spelled = {
            "RPAR": ")",
            "RSQB": "]",
            "COMMA": "a comma",
            "TILDE": "~",
            "ARROW": "<-",
            "LBRACE": "{",
            "NUMBER": "a value",
        }
        wanted = [word for name, word in spelled.items() if name in expected]
        advice = f"Expected {' or '.join(wanted)}." if wanted else "Expected a statement."
    return f"Syntax error at {found[:40]!r}. {advice}"
