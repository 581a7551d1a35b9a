"""Proves from a model's text that padding its data changes nothing.

Padding adds instances to the loops that run up to a padded length. In them every node that the data would give is
missing, and every covariate repeats the last real row. Suppose that no statement reads a padded length or a whole
padded axis. Then each real instance reads the cells that it read before, and so has the same value or density. The new
nodes have no observed descendant, so they integrate to 1 and leave the posterior of the others as it was.
"""

from collections.abc import Collection, Iterator

from jaxbugs.bugs.language.families import is_log_likelihood
from jaxbugs.bugs.language.syntax import Call, Expression, Name, Number, Statement, Tree, children, needed_for, walk
from jaxbugs.model.model import Lengths
from jaxbugs.model.values import Data

type Sizes = tuple[int, ...]  # one length in each data set


def obstacle(tree: Tree, data: Data, lengths: Lengths, reported: Collection[str]) -> str | None:
    """The first thing in the text that padding could change. Only what the density or `reported` needs counts."""
    proof = _Proof(tree, data, lengths)
    scored = {statement.target.name for statement in tree.statements if _may_be_scored(statement, proof.given)}
    for statement in needed_for(tree, {*scored, *reported}).statements:
        for reason in proof.objections(statement):
            return f"{statement.place} {reason}"
    return None


def _may_be_scored(statement: Statement, given: Collection[str]) -> bool:
    return bool(statement.distribution) and (statement.target.name in given or _counts_unobserved(statement))


def _counts_unobserved(statement: Statement) -> bool:
    """Whether it adds to the density even where its node is missing."""
    is_censored = statement.limits is not None and not statement.limits.is_truncation
    return is_censored or is_log_likelihood(statement)


class _Proof:
    def __init__(self, tree: Tree, data: Data, lengths: Lengths) -> None:
        self.tree, self.data, self.counts = tree, data, lengths.counts
        self.defined = {statement.target.name for statement in tree.statements}
        self.computed = [own for own in tree.statements if own.in_data_block or not own.distribution]
        self.given = {*data, *(statement.target.name for statement in self.computed)}
        self.axes = dict(lengths.axes)  # those that are padded, of data and of nodes
        for _ in tree.statements:  # a loop may run over the length of a node that a later statement defines
            found = {axis: sizes for statement in tree.statements for axis, sizes in self._new_axes(statement)}
            if found.keys() <= self.axes.keys():
                break
            self.axes = found | self.axes

    def _new_axes(self, statement: Statement) -> Iterator[tuple[tuple[str, int], Sizes]]:
        counters, target = self._padded_counters(statement), statement.target
        for axis, index in enumerate(target.indices or ()):
            if target.name not in self.data and _bare(index) in counters:
                yield (target.name, axis), counters[_bare(index)]

    def _length(self, expression: Expression) -> Sizes | None:
        """The padded length that it states, as N, length(y) and length(y[, 1]) may."""
        if _bare(expression) in self.counts:
            return self.counts[_bare(expression)]
        match expression:
            case Call("length", (Name(name, None),)) if name in self.data and self.data[name].ndim == 1:
                return self.axes.get((name, 0))
            case Call("length", (Name(name, tuple(indices)),)):
                whole = [axis for axis, index in enumerate(indices) if not isinstance(index, Number)]
                if len(whole) == 1 and indices[whole[0]] is None:
                    return self.axes.get((name, whole[0]))
        return None

    def _padded_counters(self, statement: Statement) -> dict[str, Sizes]:
        ranges = {loop.counter: _ends(loop.values) for loop in statement.loops}
        sizes = {counter: self._length(ends[1]) for counter, ends in ranges.items() if ends}
        return {counter: own for counter, own in sizes.items() if own}

    def objections(self, statement: Statement) -> Iterator[str]:
        counters, target = self._padded_counters(statement), statement.target
        bounds = [loop.values.arguments[0] if loop.counter in counters else loop.values for loop in statement.loops]  # type: ignore[union-attr]
        for root in (*statement.right_side(), target, *bounds):
            yield from self._reads(root, counters)
        if target.name not in self.data:
            yield from self._shape_objections(target, counters)
        if not counters or not statement.distribution:
            return
        if _counts_unobserved(statement) or statement.in_data_block:
            yield f"would count the padded rows of {target.name}"
        for other in self.computed:
            if other.target.name == target.name and not _starts_after(statement, other.target):
                yield f"would observe {target.name} in the padded rows, since the model itself gives its values"

    def _shape_objections(self, target: Name, counters: dict[str, Sizes]) -> Iterator[str]:
        """A node's real cells must come first along a padded axis, and the padded ones after them."""
        declared = next((own.indices or () for own in self.tree.declarations if own.name == target.name), ())
        for axis, index in enumerate(target.indices or ()):
            sizes = self.axes.get((target.name, axis))
            is_in_step = _bare(index) in counters or (isinstance(index, Number) and index.value == 1)
            is_declared_so = axis >= len(declared) or self._length(declared[axis]) == sizes  # type: ignore[arg-type]
            if sizes and not (is_in_step and is_declared_so):
                yield f"defines {target.name} beyond its rows"

    def _reads(self, part: Expression, counters: dict[str, Sizes], may_repeat: bool = False) -> Iterator[str]:
        """`may_repeat` where repeated rows make no difference, as to max()."""
        if isinstance(part, Call):
            for argument in part.arguments:
                yield from self._reads(argument, counters, part.function in ("max", "min"))
        elif isinstance(part, Name):
            if part.name in self.counts or part.name in counters:
                yield f"uses {part.name} as a number"
            yield from self._index_objections(part, counters, may_repeat and part.name not in self.defined)

    def _index_objections(self, part: Name, counters: dict[str, Sizes], may_repeat: bool) -> Iterator[str]:
        whole = f"reads all the rows of {part.name}"
        if not any(part.indices or ()):
            if not may_repeat and any(name == part.name for name, _ in self.axes):
                yield whole
            return
        for axis, index in enumerate(part.indices or ()):
            sizes = self.axes.get((part.name, axis))
            if index is None:
                if sizes and not may_repeat:
                    yield whole
            elif _bare(index) in counters:
                if counters[_bare(index)] != sizes:
                    yield f"runs over {part.name} to another length than its own"
            else:
                yield from self._reads(index, counters)
                # An index from the data picks a real cell, or the data set would have been refused.
                if sizes and any(isinstance(own, Name) and own.name in self.defined for own in walk(index)):
                    yield f"picks among the rows of {part.name} by a node"


def _bare(expression: Expression | None) -> str:
    """Its name, if it is nothing but one."""
    return expression.name if isinstance(expression, Name) and expression.indices is None else ""


def _ends(values: Expression) -> tuple[Expression, ...]:
    return values.arguments if isinstance(values, Call) and values.function == ":" else ()


def _starts_after(statement: Statement, other: Name) -> bool:
    """Whether its cells lie beyond the other's, as z[i, t] for t from first[i] + 1 lies beyond z[i, first[i]]."""
    starts = {loop.counter: _ends(loop.values)[0] for loop in statement.loops if _ends(loop.values)}
    own, theirs = statement.target.indices or (), other.indices or ()
    pairs = list(zip(own, theirs, strict=False))
    shared = {_bare(first) for first, second in pairs if _bare(first) == _bare(second)}
    for index, fixed in pairs:
        match starts.get(_bare(index)), fixed:
            case Number(start), Number(value) if start > value:
                return True
            case Call("+", (base, Number(step))), Name() if step > 0 and _spelling(base) == _spelling(fixed):
                if {_bare(part) for part in children(fixed)} <= shared - {""} and fixed.indices:
                    return True
    return False


def _spelling(expression: Expression) -> list[object]:
    return [
        (getattr(part, "name", None), getattr(part, "function", None), getattr(part, "value", None))
        for part in walk(expression)
    ]
