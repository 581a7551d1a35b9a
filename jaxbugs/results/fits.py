"""The result of sampling many data sets."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbugs.errors import InputError, listing, unknown_name
from jaxbugs.files import PathLike
from jaxbugs.model.model import Model
from jaxbugs.model.padding import Padding
from jaxbugs.results.diagnostics import COLUMNS
from jaxbugs.results.fit import Fit, Names
from jaxbugs.results.storage import read
from jaxbugs.results.text import format_table, printable, write_csv

if TYPE_CHECKING:
    import pandas as pd

INTERRUPTED = "The batch was interrupted before this data set was done."
_UNNAMED = "The batch did not end, so it may lack data sets. jaxbugs 0.1.0, which made it, did not record their names."


@dataclass(frozen=True, slots=True)
class Record:
    """What is kept of one data set's fit, even without its draws."""

    converged: bool
    warnings: list[str]
    kernel: str
    labels: tuple[str, ...]
    rows: np.ndarray  # (label, COLUMNS)
    padding: Padding | None  # under which it shared a program, as its checks can too


@dataclass(eq=False, repr=False)
class Fits(Mapping[Any, Fit]):
    """A mapping from each data set's name to its `Fit`. Those that could not be fitted are in `failed`."""

    records: dict[Hashable, Record]
    draws: dict[Hashable, Fit | Path]  # empty if only summaries were kept
    failed: dict[Hashable, str]  # with the reason
    by: str  # what a data set is, such as "species"
    seed: int
    model: Model | None
    notes: list[str]  # remarks that are no reason to doubt the results
    lacks_unnamed: bool  # data sets may be missing that are not in `failed`

    def __getitem__(self, name: Hashable) -> Fit:
        if name not in self.records:
            raise KeyError(self.failed.get(name) or str(unknown_name("data set", name, self.records)))
        if name not in self.draws:
            raise InputError("Only summaries were kept. For draws and checks, sample again and keep the draws.")
        kept = self.draws[name]
        if isinstance(kept, Fit):
            return kept
        record = self.records[name]  # whose verdict includes what opening the folder found
        return replace(read(kept, self.model), converged=record.converged, warnings=list(record.warnings))

    def __contains__(self, name: object) -> bool:
        return name in self.records

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        head = f"Fits: {len(self) - len(self.unconverged)} of {len(self) + len(self.failed)} data sets converged"
        remarks = {name: " ".join(own.warnings) for name, own in self.records.items() if own.converged and own.warnings}
        lines = self.warnings + _in_brief({"converged with a remark": remarks}) + self.notes
        return printable("\n".join([head, *(f"  {line}" for line in lines)]))

    def __str__(self) -> str:
        return self.to_text(limit=40)

    @property
    def unconverged(self) -> dict[Hashable, list[str]]:
        """The data sets whose fits are not to be trusted, with their warnings."""
        return {name: record.warnings for name, record in self.records.items() if not record.converged}

    @property
    def converged(self) -> bool:
        """Whether every data set was fitted, and converged."""
        return not (self.failed or self.unconverged or self.lacks_unnamed)

    @property
    def interrupted(self) -> bool:
        """Whether the batch was stopped, or is still running, with data sets yet to be fitted."""
        return self.lacks_unnamed or INTERRUPTED in self.failed.values()

    @property
    def warnings(self) -> list[str]:
        problems = {
            "not done": {name: reason for name, reason in self.failed.items() if reason == INTERRUPTED},
            "failed": {name: reason for name, reason in self.failed.items() if reason != INTERRUPTED},
            "did not converge": {name: " ".join(lines) for name, lines in self.unconverged.items()},
        }
        lines = _in_brief(problems)
        return [_UNNAMED, *lines] if self.lacks_unnamed else lines

    def summary(self, names: Names = None) -> "pd.DataFrame":
        """One row for each data set and element. `names` may mix quantities and elements such as "beta[1]"."""
        import pandas as pd

        return pd.DataFrame(self.rows(names), columns=self._header())

    def to_text(self, names: Names = None, limit: int | None = None) -> str:
        rows = list(self.rows(names))
        more = f"\n... and {len(rows) - limit} more, in the full summary" if limit and len(rows) > limit else ""
        return f"{format_table(self._header(), rows[:limit])}{more}\n\n{self!r}"

    def to_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the summary so that a spreadsheet reads every name as text."""
        write_csv(path, self._header(), self.rows(None), overwrite)

    def _header(self) -> list[str]:
        columns = ["node", *COLUMNS, "converged"]
        return [self.by if self.by not in columns else "data_set", *columns]

    def rows(self, names: Names) -> Iterator[list[Any]]:
        """Those of `summary`, as lists."""
        wanted = None if names is None else {names} if isinstance(names, str) else set(names)
        spellings = {
            label: {label, label.partition("[")[0]}
            for labels in {record.labels for record in self.records.values()}
            for label in labels
        }
        if spellings and (unknown := (wanted or set()).difference(*spellings.values())):
            raise unknown_name("reported quantity", min(unknown), spellings)
        for name, record in self.records.items():
            for label, row in zip(record.labels, record.rows.tolist(), strict=True):
                if wanted is None or wanted & spellings[label]:
                    yield [name, label, *row, record.converged]


def _in_brief(problems: Mapping[str, Mapping[Hashable, str]]) -> list[str]:
    """For each problem, who has it, and the first one's reason."""
    return [
        f"{len(reasons)} {problem} ({listing(reasons, 5)}). {next(iter(reasons))}: {next(iter(reasons.values()))}"
        for problem, reasons in problems.items()
        if reasons
    ]
