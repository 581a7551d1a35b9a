"""A batch on disk: its settings, a netCDF file a fit, and a journal with a line for each data set that is done."""

import contextlib
import json
import os
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbugs.batch.work import Outcome
from jaxbugs.errors import InputError, listing
from jaxbugs.files import PathLike, claimed, read_text, safe_name, write_text
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import Model
from jaxbugs.model.padding import Padding, differences
from jaxbugs.results.diagnostics import COLUMNS
from jaxbugs.results.fits import Fits, Record
from jaxbugs.results.identity import digest, evidence

FORMAT_VERSION = 1
_SETTINGS, _JOURNAL = "batch.json", "journal.jsonl"


def is_batch(path: PathLike) -> bool:
    return Path(path, _SETTINGS).is_file()


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.settings: dict[str, Any] = {}
        self._is_model_known = False  # the first fit of each run is written with what its model is known by
        if is_batch(path):
            try:
                self.settings = json.loads(read_text(self.path / _SETTINGS))
            except json.JSONDecodeError as error:
                raise InputError(f"{self.path / _SETTINGS} is damaged: {error}.") from None
            if self.settings.get("format", 0) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer jaxbugs. Upgrade to open it.")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder, and keep other runs out of it."""
        if not self.settings and self.path.is_dir() and any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} holds other files. Choose a new or empty folder.")
        with claimed(self.path):
            yield

    def resume(self, settings: dict[str, Any], bounds: Mapping[Hashable, BoundModel]) -> list[Outcome]:
        """What is done already, provided that it was done with these settings, this model and these data."""
        names = {str(name): name for name in bounds}
        done = {name: line for name, line in self.lines().items() if "failed" not in line}
        if not done:
            self.settings = {"format": FORMAT_VERSION, **settings}
            write_text(self.path / _SETTINGS, json.dumps(self.settings), overwrite=True)
            return []
        advice = "Choose another folder."
        if changed := [key for key, value in settings.items() if self.settings[key] != value]:
            raise InputError(f"{self.path} was made with another setting of {listing(changed)}. {advice}")
        if absent := sorted(done.keys() - names.keys()):
            raise InputError(f"{self.path} was made from other data, which included {listing(absent, 3)}. {advice}")
        if changed := [name for name, line in done.items() if line["data"] != digest(bounds[names[name]].data)]:
            raise InputError(f"{self.path} was made from other data for {listing(changed, 3)}. {advice}")
        for name in (name for name, line in done.items() if "probe" in line):
            if changed := differences(done[name]["probe"], evidence(bounds[names[name]])):
                raise InputError(f"{self.path} was made from another model: {listing(changed, 3)} changed. {advice}")
            break
        whole = (name for name in done if not settings["keep_draws"] or self.file_of(name).exists())
        return [Outcome(names[name], _record(done[name]), None) for name in whole]

    def file_of(self, name: Hashable) -> Path:
        return self.path / "fits" / f"{safe_name(str(name))}.nc"

    def write(self, outcomes: list[Outcome], bounds: Mapping[Hashable, BoundModel]) -> None:
        """The fits first: a line in the journal promises that its file is whole."""
        lines, places = [], {name: place for place, name in enumerate(bounds)}
        for name, record, fit in outcomes:
            line: dict[str, Any] = {"name": name if isinstance(name, int | float) else str(name)}
            if isinstance(record, str):
                lines.append(line | {"failed": record})
                continue
            if fit:
                self.file_of(name).parent.mkdir(exist_ok=True)
                fit.save(self.file_of(name), overwrite=True)
            line |= {key: getattr(record, key) for key in Record.__slots__}
            line |= {"rows": record.rows.tolist(), "data": digest(bounds[name].data), "place": places[name]}
            lines.append(line if self._is_model_known else line | {"probe": evidence(bounds[name])})
            self._is_model_known = True
        with (self.path / _JOURNAL).open("a", encoding="ascii") as journal:
            # Each write starts a line, so one that a crash cut short spoils no other.
            journal.write("".join(f"\n{json.dumps(line)}" for line in lines))
            journal.flush()
            os.fsync(journal.fileno())

    def lines(self) -> dict[str, dict[str, Any]]:
        lines = {}
        for text in read_text(self.path / _JOURNAL).splitlines() if (self.path / _JOURNAL).exists() else []:
            with contextlib.suppress(json.JSONDecodeError):
                line = json.loads(text)
                lines[str(line["name"])] = line
        return lines


def _record(line: dict[str, Any]) -> Record:
    return Record(
        converged=line["converged"],
        warnings=line["warnings"],
        kernel=line["kernel"],
        labels=tuple(line["labels"]),
        rows=np.array(line["rows"], float).reshape(-1, len(COLUMNS)),
        padding=line["padding"] and Padding(*line["padding"]),
    )


def load_batch(path: PathLike, model: Model | None = None) -> Fits:
    """Open the output folder of a batch, finished or not. Checks need the `model` that made it."""
    if not is_batch(path):
        raise InputError(f"{path} is not the output folder of a batch: it has no {_SETTINGS}.")
    folder = Folder(path)
    settings, lines = folder.settings, folder.lines()
    done = sorted((line for line in lines.values() if "failed" not in line), key=lambda line: line.get("place", 0))
    records = {line["name"]: _record(line) for line in done}
    failed = {line["name"]: line["failed"] for line in lines.values() if "failed" in line}
    files: dict[Hashable, Any] = {name: folder.file_of(name) for name in records if settings["keep_draws"]}
    return Fits(records, files, failed, settings["by"], settings["seed"], model, [])
