"""The journal of a batch: a line of JSON for each data set that is done or has failed."""

import contextlib
import json
import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxbugs.model.padding import Padding
from jaxbugs.results.diagnostics import COLUMNS
from jaxbugs.results.fits import Record


class Origin(NamedTuple):
    """What a result was made from, and what was saved of it. Format 1 recorded the data alone."""

    data: str  # a digest
    model: str = ""  # a fingerprint
    scope: str = ""  # of that fingerprint
    release: str = "0.1.0"
    file: str = ""  # a digest of the saved fit


class Entry(NamedTuple):
    name: Hashable
    record: Record | str  # or the reason why there is none
    origin: Origin | None = None


def json_name(name: Hashable) -> int | float | str:
    return name if isinstance(name, int | float) else str(name)


def append(path: Path, entries: Iterable[Entry]) -> None:
    with path.open("a", encoding="ascii") as journal:
        # Each write starts a line, so one that a crash cut short spoils no other.
        journal.write("".join(f"\n{json.dumps(_as_line(entry))}" for entry in entries))
        journal.flush()
        os.fsync(journal.fileno())


def read(path: Path) -> dict[str, Entry]:
    """The last entry for each name. A line that is cut short or damaged counts as never written."""
    texts = path.read_text("ascii", errors="replace").splitlines() if path.exists() else []
    found = []
    for text in texts:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            line = json.loads(text)
            found.append((_as_entry(line), line.get("place", np.inf)))
    latest = {str(entry.name): (entry, place) for entry, place in found}
    in_order = sorted(latest.values(), key=lambda pair: pair[1])  # format 1 kept the data sets' order as `place`
    return {str(entry.name): entry for entry, _ in in_order}


def _as_line(entry: Entry) -> dict[str, Any]:
    name, record, origin = entry
    if isinstance(record, str):
        return {"name": json_name(name), "failed": record}
    assert origin is not None
    fields = {key: getattr(record, key) for key in Record.__slots__}
    return {"name": json_name(name)} | fields | {"rows": record.rows.tolist()} | origin._asdict()


def _as_entry(line: dict[str, Any]) -> Entry:
    if "failed" in line:
        return Entry(line["name"], line["failed"])
    origin = Origin(**{key: line[key] for key in Origin._fields if key in line})
    is_proven = "release" in line  # format 1 took padding on the word of a few points, so checks must not use it
    record = Record(
        converged=line["converged"],
        warnings=line["warnings"],
        kernel=line["kernel"],
        labels=tuple(line["labels"]),
        rows=np.array(line["rows"], float).reshape(-1, len(COLUMNS)),
        padding=Padding(*line["padding"]) if is_proven and line["padding"] else None,
    )
    return Entry(line["name"], record, origin)
