"""`jb.explain`: what jaxbugs understands of a model and its data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import jax
import numpy as np

from jaxbugs.errors import InputError
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.graph import Graph
from jaxbugs.model.model import Model, derive
from jaxbugs.model.values import as_data
from jaxbugs.results.text import format_table

if TYPE_CHECKING:
    from jaxbugs.bugs.explaining.point import Line


class Entry(NamedTuple):
    name: str
    kind: str  # parameter, state, observed, derived or simulated
    cells: int
    definition: str
    treatment: str
    parents: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Explanation:
    entries: list[Entry]
    warnings: list[str]

    def __repr__(self) -> str:
        rows = ([*entry[:-1], ", ".join(entry.parents)] for entry in self.entries)
        return "\n".join([format_table(Entry._fields, rows, align_text=True), *self.warnings])


@dataclass(frozen=True, repr=False)
class TermsAtState:
    deviance: float
    lines: "list[Line]"
    warnings: list[str]  # why each line that is impossible is so

    def __repr__(self) -> str:
        rows = ([*line[:-1], f"{line.log_density:.6f}"] for line in self.lines)
        table = format_table(["line", "node", "distribution", "kind", "terms", "log density"], rows, align_text=True)
        return "\n".join([table, f"\nDeviance: {self.deviance:.6f}", *self.warnings])


@overload
def explain(model: Model, data: Any = None, *, at: None = None) -> Explanation: ...
@overload
def explain(model: Model, data: Any = None, *, at: Mapping[str, Any]) -> TermsAtState: ...
def explain(model: Model, data: Any = None, *, at: Mapping[str, Any] | None = None) -> Explanation | TermsAtState:
    """Each parameter, state, observed and derived node, how it is treated, and what it depends on.

    `jb.plots.graph` draws the result. With `at`, a value for each unobserved stochastic node of a BUGS model, the
    result is instead each line's term of the log density there, and the deviance as JAGS gives it.
    """
    # The compiler is slow to import, and a model in Python needs none of it.
    from jaxbugs.bugs.explaining.description import describe
    from jaxbugs.bugs.model import BugsModel

    if at is not None and not isinstance(model, BugsModel):
        raise InputError("Terms at a state are listed only for a model in BUGS. A bound model has log_prob.")
    if at is not None and isinstance(model, BugsModel):
        return TermsAtState(*model.terms_at(as_data(model.select_data(data)), as_data(at)))
    bound = bind(model, data)
    if isinstance(model, BugsModel):
        rows = describe(model.analyse(bound.data, bound.request), bound.structure)
        return Explanation([Entry(*row) for row in rows], bound.warnings)
    return Explanation(_python_entries(bound), bound.warnings)


def _python_entries(bound: BoundModel) -> list[Entry]:
    structure, entries = bound.structure, []
    model, names = structure.model, list(structure.blocks)
    families = {}

    def evaluate(*values: Any) -> list[Any]:
        p, data = dict(zip(names, values, strict=True)), structure.view(jax.tree.map(jax.numpy.asarray, bound.arrays))
        outputs = []
        for name in names:
            support, prior, _ = model.declare(name, p, data)
            families[name] = type(prior or support).__name__.replace("Support", "Real")
            outputs.append(prior.log_prob(p[name]) if prior else support.contains(p[name]))
        likelihood = model.likelihood_entries(p, data)
        outputs += [
            e.log_prob(bound.arrays.observed[n]) if hasattr(e, "log_prob") else e for n, e in likelihood.items()
        ]
        return [
            *outputs,
            *derive(model.derived, p, data, lambda: jax.random.key(0)).values(),
            model.extra_log_density(p, data),
        ]

    closed = jax.make_jaxpr(evaluate)(*(np.zeros(block.shape) for block in structure.blocks.values()))
    sources = map(Graph(closed, names).sources, closed.jaxpr.outvars)

    def add(name: str, kind: str, cells: int, definition: str, treatment: str) -> None:
        read = next(sources)
        entries.append(
            Entry(name, kind, cells, definition, treatment, tuple(n for n in names if n in read and n != name))
        )

    for name, block in structure.blocks.items():
        add(
            name,
            "parameter",
            math.prod(block.shape),
            families[name],
            "by gradient" + ", with learned centring" * bool(block.centring_span),
        )
    for name, entry in structure.observed.items():
        seen = int(np.sum(~np.isnan(bound.arrays.observed[name]))) if entry.in_data else math.prod(entry.unit_shape)
        add(name, "observed", seen, entry.family or "log-likelihoods", "likelihood")
    for name, shape in structure.derived.items():
        add(name, "derived", math.prod(shape), "", "computed at each draw")
    if model.log_density:
        add("log_density", "observed", 1, "", "added to the density")
    return entries
