"""The result of sampling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jaxbugs.errors import require_probability, unknown_name
from jaxbugs.files import PathLike
from jaxbugs.model.model import Model
from jaxbugs.results.diagnostics import COLUMNS, Table, hdi_width, shortest_interval, tabulate
from jaxbugs.results.run import Run
from jaxbugs.results.text import format_table, printable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Names = str | Iterable[str] | None


@dataclass(eq=False)
class Fit:
    draws: dict[str, np.ndarray]  # parameters and derived quantities, as (chain, draw, ...)
    stats: dict[str, np.ndarray]  # the sampler's, as (chain, draw), under ArviZ's names
    data: dict[str, np.ndarray]
    run: Run
    converged: bool
    warnings: list[str]
    state: dict[str, np.ndarray]  # the sampler's, after the last draw
    model: Model | None = None  # a loaded fit has one only if it is given
    table: Table = field(default_factory=dict)  # the summary, as far as it has been computed
    states: dict[str, np.ndarray] = field(default_factory=dict)  # blocks of discrete states, as (chain, draw, ...)
    _extend: ClassVar[Callable[..., "Fit"]]  # set by the package, since the sampler builds on this class

    def __repr__(self) -> str:
        chains, draws = self.stats["lp"].shape
        status = "converged" if self.converged else "NOT converged"
        head = f"Fit: {chains} chains x {draws} draws by {self.kernel} on {self.run.device}, {status}"
        return "\n".join([head, *(f"  {warning}" for warning in self.warnings)])

    def __str__(self) -> str:
        return self.to_text(limit=40)

    @property
    def kernel(self) -> str:
        """The kernel that made the kept draws."""
        return self.run.kernel

    def select(self, names: Names = None) -> list[str]:
        """`names` as a checked list; by default, the monitored ones."""
        names = self.run.reported if names is None else [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in self.draws:
                raise unknown_name("stored quantity", name, self.draws)
        return list(names)

    def labels(self, names: Names = None) -> list[str]:
        """One label an element, such as `theta[0,2]` or `site[bog]`."""
        each = self.run.labeller.each
        return [label for name in self.select(names) for label in each(name, self.draws[name].shape[2:])]

    def elements(self, names: Names = None) -> np.ndarray:
        """Draws as (element, chain, draw), in the order of `labels`."""
        parts = [self.draws[name].reshape(*self.stats["lp"].shape, -1) for name in self.select(names)]
        return np.moveaxis(np.concatenate(parts, -1, dtype=float), -1, 0)

    def summary_rows(self, names: Names = None, hdi: float | None = None) -> tuple[list[str], np.ndarray]:
        """The columns of `summary`, and its numbers as (element, column)."""
        names = self.select(names)
        if absent := {name: self.draws[name][None] for name in names if name not in self.table}:
            self.table |= {name: rows[0] for name, rows in tabulate(absent).items()}
        rows = np.concatenate([self.table[name].reshape(-1, len(COLUMNS)) for name in names])
        if hdi is None:
            return list(COLUMNS), rows
        return [*COLUMNS, "hdi_lower", "hdi_upper"], np.hstack([rows, self.hdi(names, hdi)])

    def to_text(self, names: Names = None, hdi: float | None = None, limit: int | None = None) -> str:
        """The summary, or its first `limit` rows, and then the verdict."""
        columns, rows = self.summary_rows(names := self.select(names), hdi)
        lines = ([label, *row] for label, row in zip(self.labels(names), rows[:limit].tolist(), strict=False))
        more = f"\n... and {len(rows) - limit} more, in the full summary" if limit and len(rows) > limit else ""
        return f"{format_table(['', *columns], lines)}{more}\n\n{printable(repr(self))}"

    def summary(self, names: Names = None, *, hdi: float | None = None) -> "pd.DataFrame":
        """Mean, sd, quantiles, Monte Carlo error, ESS and R-hat; with `hdi`, the shortest interval of that mass."""
        import pandas as pd

        columns, rows = self.summary_rows(names := self.select(names), hdi)
        return pd.DataFrame(rows, self.labels(names), columns)

    def hdi(self, names: Names = None, probability: float = 0.95) -> np.ndarray:
        """The shortest interval of each element that holds this mass, as (element, 2)."""
        total = self.stats["lp"].size
        ordered = np.sort(self.elements(names).reshape(-1, total))
        width = hdi_width(total, require_probability("hdi", probability))
        return shortest_interval(ordered[:, : total - width], ordered[:, width:])

    def correlations(self, names: Names = None) -> "pd.DataFrame":
        """Posterior correlations between elements."""
        import pandas as pd

        labels = self.labels(names := self.select(names))
        with np.errstate(all="ignore"):  # a constant has none
            matrix = np.corrcoef(self.elements(names).reshape(len(labels), -1))
        return pd.DataFrame(np.atleast_2d(matrix), labels, labels)

    def extend(
        self,
        draws: int,
        *,
        output: PathLike | None = None,
        overwrite: bool = False,
        device: Any = "auto",
        progress: bool | None = None,
    ) -> "Fit":
        """A new fit with `draws` more a chain, from where these chains stand and with no new warm-up.

        The other arguments are those of `jb.sample`.
        """
        return Fit._extend(self, draws, output, overwrite, device, progress)

    def to_arviz(self) -> "xr.DataTree":
        """The fit in ArviZ's layout."""
        from jaxbugs.results.storage import to_tree

        return to_tree(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a netCDF file that `jb.load` and ArviZ open. An existing file is replaced only with `overwrite`."""
        from jaxbugs.results.storage import save

        save(self, path, overwrite)

    def to_coda(self, stem: PathLike, *, overwrite: bool = False) -> None:
        """Write STEMindex.txt and STEMchain1.txt and so on, which R's `coda::read.coda` opens."""
        from jaxbugs.results.coda import write_coda

        write_coda(self, stem, overwrite)
