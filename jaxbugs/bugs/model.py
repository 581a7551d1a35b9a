"""`jb.from_bugs`: a BUGS model, which is compiled anew for each data set."""

import functools
import os
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbugs.bugs import dialects, digests, padding, rows
from jaxbugs.bugs.dependence import Graph
from jaxbugs.bugs.factors import read_factors
from jaxbugs.bugs.layout import Layout, explain_undecided
from jaxbugs.bugs.parsing import parse
from jaxbugs.bugs.program import Program, ancestry, finish
from jaxbugs.bugs.recurrence import KEY
from jaxbugs.bugs.replication import with_replicate
from jaxbugs.bugs.roles import Role, Roles
from jaxbugs.bugs.simulation import simulation_layout
from jaxbugs.bugs.syntax import Name, Tree
from jaxbugs.bugs.target import SEED, Target
from jaxbugs.bugs.variables import Undecided
from jaxbugs.errors import InputError, listing, unknown_name
from jaxbugs.files import PathLike, read_text
from jaxbugs.model.model import Lengths, Model, Request, Specialised, Traits, Values
from jaxbugs.model.special import Array
from jaxbugs.model.supports import Shape
from jaxbugs.model.values import Data, FileData, as_array, require_numbers

_STEPS = frozenset({"step", "round", "trunc", "floor", "dround", "dinterval", "<", "<=", ">", ">=", "rank", "order"})


def from_bugs(source: PathLike, *, dialect: str | None = None) -> Model:
    """A model in the BUGS language, from its text or from the path of its file.

    `dialect`, "jags" or "openbugs", settles the few things that those read differently. Unset, the model's own syntax
    does, or whichever reading is valid; and otherwise JAGS's is taken, with a warning.
    """
    if (
        dialect is not None
        and (dialect := str(dialect).lower().replace("winbugs", "openbugs")) not in dialects.DIALECTS
    ):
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
        return self._best_reading(*read_factors(self.tree, data)[:2], request)

    def _best_reading(self, tree: Tree, data: Data, request: Request) -> Target:
        if self.dialect or not (doubt := dialects.ambiguity(tree)):
            return _analyse(dialects.as_openbugs(tree) if self.dialect == "openbugs" else tree, data, request)
        readings, errors = {}, {}
        for dialect, reading in (("JAGS", tree), ("OpenBUGS", dialects.as_openbugs(tree))):
            try:
                readings[dialect] = _analyse(reading, data, request)
            except InputError as error:
                errors[str(error)] = dialect
        if not readings:
            raise InputError(
                "\n".join(f"As {own} reads it, " * (len(errors) > 1) + error for error, own in errors.items())
            )
        # A reading that passes over some of the observations is not the one that was meant.
        dialect = max(readings, key=lambda dialect: readings[dialect].observations)
        if len(readings) > 1:
            readings[dialect].warnings.append(f"{doubt} {dialect}'s reading was taken. Set the dialect to choose.")
        return readings[dialect]

    def specialise(self, data: Data, request: Request) -> Specialised:
        tree, data, factors = read_factors(self.tree, data)
        target = self._best_reading(tree, data, request)
        program, constants = finish(target.outputs)
        densities = ancestry(
            node for (role, _), node in target.outputs.items() if role in ("prior", "likelihood", "extra")
        )
        traits = Traits(
            first_index=1,
            reported=target.reported,
            places=tuple(target.places.items()),
            remark=", ".join(dict.fromkeys(target.remarks)),
            is_checked=True,
            has_steps=any(
                node.options[:1] and isinstance(node.options[0], str) and node.operation and node.options[0] in _STEPS
                for node in densities
            ),
            has_states=bool(target.summed.count or target.sampled.count),
        )
        arrays = (
            {name: require_numbers(name, data[name]).astype(float) for name in request.varying}
            | constants
            | target.data
        )
        shapes = {name: variable.shape for name, variable in target.variables.items()}
        for factor in factors.values():  # a node may be written with more indices than it keeps axes
            factor["axes"] = {name: axes for name, axes in factor["axes"].items() if max(axes) < len(shapes[name])}
        inits = functools.partial(_inits, shapes, target.sources)
        return Specialised(_as_model(program, traits), arrays, target.warnings, inits, factors)


def _analyse(tree: Tree, data: Data, request: Request) -> Target:
    try:
        if request.view == "replicate":
            tree, data, replicate = with_replicate(tree, data, *request.monitor or ())
            request = request._replace(view="conditional", monitor=replicate)
        is_simulation = request.view in ("prior", "joint")
        if is_simulation:
            layout, stochastic = simulation_layout(tree, data, is_joint=request.view == "joint")
            request = request._replace(monitor=stochastic)
        else:
            layout = Layout(tree, data, request.varying)
        roles = Roles(Graph(layout, request.varying))
        for piece in roles.pieces if is_simulation else ():
            if piece.role in (Role.OBSERVED, Role.CENSORED):
                raise piece.statement.place.error(
                    "This statement observes what the model itself defines, so it cannot be simulated."
                )
        return Target(layout, roles, request)
    except Undecided as undecided:
        raise explain_undecided(*undecided.args) from None


@functools.lru_cache(maxsize=64)
def _as_model(program: Program, traits: Traits) -> Model:
    keys = [key for key, _ in program.outputs]
    parameters = [name for role, name in keys if role == "prior"]  # type: ignore[has-type, misc]

    def run(
        role: str, p: Values, data: Values, extra: Mapping[str, Array], only: str | None = None
    ) -> dict[str, Array]:
        def look_up(name: str) -> Array:
            return extra[name] if name in extra else p[name] if name in parameters else data[name]

        wanted = {key for key in keys if key[0] == role and only in (None, key[1])}  # type: ignore[index]
        return {name: value for (_, name), value in program.run(look_up, wanted).items()}

    def derived(p: Values, data: Values, key: Array) -> dict[str, Array]:
        states = run("states", p, data, {KEY: key})
        return (
            run("derived", p, data, {KEY: key} | {name: drawn.astype(float) for name, drawn in states.items()}) | states
        )

    def declaration(name: str, p: Values, data: Values) -> Any:
        return run("prior", p, data, {}, name)[name]

    def guide(name: str, p: Values, data: Values, seed: Array) -> Any:
        return run("guide", p, data, run("random states", p, data, {SEED: seed}), name)[name]

    return Model(
        params={name: functools.partial(declaration, name) for name in parameters},
        log_density=(lambda p, data: run("extra", p, data, {})[""]) if ("extra", "") in keys else None,
        likelihood=lambda p, data: run("likelihood", p, data, {}),
        derived=derived,
        sweep=(lambda p, data, seed: run("sweep", p, data, {SEED: seed})[""]) if ("sweep", "") in keys else None,
        guides={name: functools.partial(guide, name) for name in parameters if ("guide", name) in keys},
        traits=traits,
    )


def _inits(
    shapes: dict[str, Shape], sources: dict[str, list[tuple[str, np.ndarray]]], given: Mapping[str, Any]
) -> Data:
    """Inits by node, as inits by parameter. Nodes that are not sampled need none, and NA leaves a value open."""
    if unused := [name for name in given if name not in shapes and not name.startswith(".RNG")]:
        warnings.warn(
            f"The inits of {listing(unused)} are not used: the model has no such node.", UserWarning, stacklevel=2
        )

    def pick(name: str, cells: np.ndarray) -> np.ndarray:
        value = require_numbers(name, as_array(name, given.get(name, np.nan))).astype(float)
        if value.size != 1 and value.squeeze().shape != tuple(size for size in shapes[name] if size != 1):
            raise InputError(f"The inits of {name!r} have shape {value.shape}, but the node has {shapes[name]}.")
        return value.ravel()[cells * (value.size > 1)]

    picked = {name: [pick(*source) for source in own] for name, own in sources.items()}
    joined = {name: own[0] if len(own) == 1 else np.concatenate(own, None) for name, own in picked.items()}
    return {name: np.asarray(value) for name, value in joined.items() if not np.isnan(value).all()}
