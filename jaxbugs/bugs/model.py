"""`jb.from_bugs`: a BUGS model, which is compiled anew for each data set."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxbugs.bugs import runnable
from jaxbugs.bugs.analysis.factors import read_factors
from jaxbugs.bugs.analysis.layout import lay_out
from jaxbugs.bugs.compiler import compile_tree, methods_for
from jaxbugs.bugs.explaining.causes import Point, refuse_invalid_constants
from jaxbugs.bugs.explaining.point import Terms, terms_at
from jaxbugs.bugs.inits import translator_of
from jaxbugs.bugs.language import dialects, digests
from jaxbugs.bugs.language.parsing import parse
from jaxbugs.bugs.language.syntax import Name, Tree
from jaxbugs.bugs.lowering.derived import must_be_numbers
from jaxbugs.bugs.lowering.target import Target
from jaxbugs.bugs.proofs import padding, rows
from jaxbugs.bugs.symbolic.program import finish
from jaxbugs.errors import InputError, unknown_name
from jaxbugs.files import PathLike, read_text
from jaxbugs.model.model import Lengths, Model, Request, Specialised
from jaxbugs.model.values import Data, FileData, require_numbers


def from_bugs(source: PathLike, *, dialect: str | None = None) -> Model:
    """A model in the BUGS language, from its text or from the path of its file.

    `dialect`, "jags" or "openbugs", settles the few things that those read differently. Unset, the model's own syntax
    does, or whichever reading is valid; and otherwise JAGS's is taken, with a warning.
    """
    if dialect is not None:
        dialect = str(dialect).lower().replace("winbugs", "openbugs")
        if dialect not in dialects.DIALECTS:
            raise unknown_name("dialect", dialect, dialects.DIALECTS)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"from_bugs takes the text of a model or the path of its file, not {type(source).__name__}.")
    if (
        isinstance(source, str)
        and ("{" in source or "\n" in source or "~" in source[1:])
        and not os.path.isfile(source)
    ):
        return BugsModel(source, "the model", dialect)
    return BugsModel(read_text(source), Path(source).name, dialect)


class BugsModel(Model):
    """It has no `params` of its own: which nodes are parameters depends on the data."""

    text: str
    file: str
    dialect: str | None
    tree: Tree

    def __init__(self, text: str, file: str, dialect: str | None) -> None:
        tree = parse(text, file)
        vars(self).update(params={}, text=text, file=file, dialect=dialect or dialects.evident_dialect(tree), tree=tree)

    def __repr__(self) -> str:
        return f"<BUGS model of {len(self.tree.statements)} statements, from {self.file}>"

    def __reduce__(self) -> Any:
        return BugsModel, (self.text, self.file, self.dialect)

    def source_digest(self, given: frozenset[str] | None = None) -> str:
        return digests.digest(self.tree, self.dialect, given)

    def defined_among(self, data: Data) -> set[str]:
        return data.keys() & {statement.target.name for statement in self.tree.statements}

    def obstacle_to_padding(self, data: Data, lengths: Lengths, reported: Collection[str]) -> str | None:
        return padding.obstacle(self.tree, data, lengths, reported)

    def row_covariates(self, data: Data, response: str, given: Collection[str]) -> list[str]:
        return rows.row_covariates(self.tree, data, response, given)

    def select_data(self, data: Any) -> Any:
        """A data frame that is read as a matrix lends no values to nodes named like its columns, as in rjags."""
        if not isinstance(data, FileData):
            return data
        read = {name.name for statement in self.tree.statements for name in statement.names_read()}
        nodes = {statement.target.name for statement in self.tree.statements}
        columns = {column for frame, own in data.frames.items() if frame in read | nodes for column in own}
        return FileData({name: value for name, value in data.items() if name not in columns & nodes}, data.frames)

    def index_names(self) -> list[str]:
        reads = (read for statement in self.tree.statements for read in statement.names_read())
        return [index.name for read in reads for index in read.indices or () if isinstance(index, Name)]

    def analyse(self, data: Data, request: Request) -> Target:
        """All the passes but the last."""
        tree, data, _ = read_factors(self.tree, data)
        return self._best_reading(tree, data, request)[1]

    def specialise(self, data: Data, request: Request) -> Specialised:
        tree, data, factors = read_factors(self.tree, data)
        _, target = self._best_reading(tree, data, request)
        refuse_invalid_constants(target.nodes.cells, target.terms.values())
        program, constants = finish(target.outputs)
        ranges = runnable.state_ranges(target)
        supplied = {name: require_numbers(name, data[name]).astype(float) for name in request.varying}
        inits = translator_of(target)
        for factor in factors.values():  # a node may be written with more indices than it keeps axes
            factor["axes"] = {
                name: axes for name, axes in factor["axes"].items() if max(axes) < len(inits.shapes[name])
            }
        return Specialised(
            model=runnable.as_model(program, runnable.traits_of(target), runnable.state_blocks(target)),
            data=supplied | constants | dict(target.observed) | runnable.placeholders(ranges),
            warnings=list(target.warnings),
            translate_inits=inits,
            factors=factors,
            methods=methods_for(request),
            state_ranges=ranges,
            must_be_numbers=must_be_numbers(target.reported, target.roles),
        )

    def terms_at(self, data: Data, state: Mapping[str, Any]) -> Terms:
        """Each line's term of the density, with the unobserved stochastic nodes at their values in `state`."""
        tree, data, _ = read_factors(self.tree, data)
        if len(self._readings(tree)) > 1:
            tree, _ = self._best_reading(tree, data, Request(monitor=(), view="conditional"))
        else:
            [tree] = self._readings(tree).values()
        return terms_at(lay_out(tree, data), state)

    def explain_zero_density(self, data: Data, p: Mapping[str, np.ndarray]) -> str | None:
        target = self.analyse(data, Request(monitor=(), view="conditional"))
        states = runnable.placeholders(runnable.state_ranges(target))
        point = Point(target.nodes.cells, states | dict(p))
        for piece, log_density in zip(target.terms, point.log_densities(target.terms.values()), strict=True):
            if np.isfinite(log_density).all():
                continue
            cause = point.cause(piece, int(np.isfinite(log_density).argmin()))
            if cause.is_invalid_value or not states:  # other values of the states might be possible
                return f"{piece.statement.place}: {cause.sentence}"
        return None

    def _readings(self, tree: Tree) -> dict[str, Tree]:
        """By the dialect's name. There are two only if none is set, and they differ."""
        if self.dialect == "openbugs":
            return {"OpenBUGS": dialects.as_openbugs(tree)}
        if self.dialect or not dialects.ambiguity(tree):
            return {"JAGS": tree}
        return {"JAGS": tree, "OpenBUGS": dialects.as_openbugs(tree)}

    def _best_reading(self, tree: Tree, data: Data, request: Request) -> tuple[Tree, Target]:
        readings = self._readings(tree)
        targets, refusals = {}, {}
        for dialect, reading in readings.items():
            try:
                targets[dialect] = compile_tree(reading, data, request)
            except InputError as error:
                refusals[str(error)] = dialect
        if not targets and len(refusals) == 1:
            raise InputError(*refusals)
        if not targets:
            raise InputError("\n".join(f"As {dialect} reads it, {error}" for error, dialect in refusals.items()))
        # A reading that passes over some of the observations is not the one that was meant.
        dialect = max(targets, key=lambda dialect: _observation_count(targets[dialect]))
        target = targets[dialect]
        if len(targets) > 1:
            doubt = f"{dialects.ambiguity(tree)} {dialect}'s reading was taken. Set the dialect to choose."
            target = replace(target, warnings=(*target.warnings, doubt))
        return readings[dialect], target


def _observation_count(target: Target) -> int:
    return sum(int(piece.variable.known[piece.cells].sum()) for piece in target.terms)
