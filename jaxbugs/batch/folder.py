"""A batch on disk: its settings and the names of its data sets, a netCDF file a fit, and a journal of what is done."""

import contextlib
import csv
import hashlib
import json
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxbugs.batch import journal
from jaxbugs.batch.journal import Entry, Origin
from jaxbugs.batch.work import Outcome
from jaxbugs.errors import ConvergenceWarning, InputError, listing
from jaxbugs.files import PathLike, claimed, read_text, safe_name, write_text
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.model import Model
from jaxbugs.results import storage
from jaxbugs.results.audit import audited
from jaxbugs.results.fits import INTERRUPTED, Fits, Record
from jaxbugs.results.identity import digest, fingerprint, tracing_scope, why_not_same
from jaxbugs.threads import thread_map
from jaxbugs.version import __version__

FORMAT_VERSION = 2
_SETTINGS, _JOURNAL, _SUMMARY = "batch.json", "journal.jsonl", "summary.csv"
_LOST = "Its saved fit is missing, damaged or not the one that was written. Repeat the batch to fit it again."


def is_batch(path: PathLike) -> bool:
    return Path(path, _SETTINGS).is_file()


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.settings = self._read_settings()

    def _read_settings(self) -> dict[str, Any]:
        if not is_batch(self.path):
            return {}
        try:
            settings = json.loads(read_text(self.path / _SETTINGS))
            version = settings["format"]
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.path / _SETTINGS} is damaged: {error}.") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer jaxbugs. Upgrade to open it.")
        return settings

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder, and keep other runs out of it."""
        if not self.settings and self.path.is_dir() and any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} holds other files. Choose a new or empty folder.")
        with claimed(self.path):
            self.settings = self._read_settings()  # another run may have ended since they were read
            yield

    def require_same_job(self, settings: dict[str, Any], bounds: Mapping[Hashable, BoundModel]) -> None:
        """Whatever is done here must have been done with these settings, these data and this model."""
        own = {str(name): bound for name, bound in bounds.items()}
        done = {name: entry.origin for name, entry in self._entries().items() if entry.origin}
        if not done:
            return
        advice = "Choose another folder."
        if self.settings["format"] < 2:
            raise InputError(
                f"{self.path} was made by jaxbugs 0.1.0, which did not record its model, so it opens but cannot be "
                "resumed. Choose another folder, for all the data sets or for those that this one lacks."
            )
        if changed := [key for key, value in settings.items() if self.settings[key] != value]:
            raise InputError(f"{self.path} was made with another setting of {listing(changed)}. {advice}")
        if absent := sorted(done.keys() - own.keys()):
            raise InputError(f"{self.path} was made from other data, which included {listing(absent, 3)}. {advice}")
        if changed := [name for name, origin in done.items() if origin.data != digest(own[name].data)]:
            raise InputError(f"{self.path} was made from other data for {listing(changed, 3)}. {advice}")
        for name, origin in done.items():
            if other := why_not_same(own[name], origin.model, origin.scope):
                raise InputError(f"{self.path} was made from {other}. {advice}")

    def begin(self, settings: dict[str, Any], names: Iterable[Hashable], model: Model) -> dict[str, Record]:
        """Record which data sets the folder is to hold, and return the results that need not be made again."""
        entries = self._entries()
        records = {
            name: record for name, record in self._verified(entries, model).items() if isinstance(record, Record)
        }
        listed = [journal.json_name(name) for name in names]
        if len(records) < len(listed):
            (self.path / _SUMMARY).unlink(missing_ok=True)  # it stands only for a batch that has ended
        for name, entry in entries.items():
            if entry.origin and name not in records:
                self._set_aside(self.file_of(name))
        self.settings = {"format": FORMAT_VERSION, "release": __version__, **settings, "data_sets": listed}
        write_text(self.path / _SETTINGS, json.dumps(self.settings), overwrite=True)
        return records

    def write(self, outcomes: list[Outcome], bounds: Mapping[Hashable, BoundModel]) -> None:
        """The fits first: a line in the journal promises that its file is whole."""
        entries = []
        for name, record, fit in outcomes:
            if isinstance(record, str):
                entries.append(Entry(name, record))
                continue
            if fit:
                self.file_of(name).parent.mkdir(exist_ok=True)
                fit.save(self.file_of(name), overwrite=True)
            origin = Origin(
                data=digest(bounds[name].data),
                model=fingerprint(bounds[name]),
                scope=tracing_scope(),
                release=__version__,
                file=_file_digest(self.file_of(name)) if fit else "",
            )
            entries.append(Entry(name, record, origin))
        journal.append(self.path / _JOURNAL, entries)

    def end(self, fits: Fits) -> None:
        fits.to_csv(self.path / _SUMMARY, overwrite=True)

    def file_of(self, name: Hashable) -> Path:
        return self.path / "fits" / f"{safe_name(str(name))}.nc"

    def contents(self, model: Model | None) -> Fits:
        """Every data set that the folder is to hold, as a result or with the reason why it has none."""
        entries = self._entries()
        found = self._verified(entries, model)
        fits = Fits({}, {}, {}, self.settings["by"], self.settings["seed"], model, [], lacks_unnamed=False)
        for name in self.settings.get("data_sets") or [entry.name for entry in entries.values()]:
            record = found.get(str(name), INTERRUPTED)
            if isinstance(record, str):
                fits.failed[name] = record
                continue
            fits.records[name] = record
            if self.settings["keep_draws"]:
                fits.draws[name] = self.file_of(name)
        if self.settings["format"] < 2:
            fits.lacks_unnamed = not self._has_summary_of(entries.values())
            if not self.settings["keep_draws"]:
                fits.notes.append("jaxbugs 0.1.0 made these summaries. Without draws, their density cannot be checked.")
        return fits

    def _entries(self) -> dict[str, Entry]:
        return journal.read(self.path / _JOURNAL)

    def _verified(self, entries: dict[str, Entry], model: Model | None) -> dict[str, Record | str]:
        """Each entry's record, as far as its file bears it out. A warning names the fits that are not the model's."""
        records = thread_map(lambda entry: self._verify(entry, model), list(entries.values()))
        verified = dict(zip(entries, records, strict=True))
        faults = {
            name: record.warnings[0]
            for name, record in verified.items()
            if isinstance(record, Record) and record is not entries[name].record
        }
        if faults:
            message = f"{self.path}, {listing(faults, 5)}: {next(iter(faults.values()))}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return verified

    def _verify(self, entry: Entry, model: Model | None) -> Record | str:
        name, record, origin = entry
        if isinstance(record, str) or origin is None or not self.settings["keep_draws"]:
            return record
        file = self.file_of(name)
        if origin.file:
            if not file.is_file() or _file_digest(file) != origin.file:
                return _LOST
            if model is None or origin.release == __version__:
                return record
        try:
            saved = storage.read(file)
        except InputError:
            return _LOST
        if not origin.file and digest(saved.data) != origin.data:
            return _LOST
        fit = saved if model is None else audited(saved, model)
        return record if fit is saved else replace(record, converged=False, warnings=fit.warnings)

    def _has_summary_of(self, entries: Iterable[Entry]) -> bool:
        """Format 1 does not list its data sets. It shows that it ended only by a summary as long as its journal."""
        if not (self.path / _SUMMARY).is_file():
            return False
        with (self.path / _SUMMARY).open(encoding="utf-8", errors="replace", newline="") as summary:
            rows = sum(1 for _ in csv.DictReader(summary))
        return rows == sum(len(entry.record.labels) for entry in entries if isinstance(entry.record, Record))

    def _set_aside(self, file: Path) -> None:
        """A file that is not the one that was written may be the user's own work, such as an extended fit."""
        if file.is_file():
            os.renames(file, self.path / "replaced" / f"{file.stem}-{_file_digest(file)[:8]}.nc")


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def load_batch(path: PathLike, model: Model | None = None) -> Fits:
    """Open the output folder of a batch. Checks need the `model` that made it.

    Data sets that are not done, or whose files are damaged, are in `failed`. Fits from another release are set against
    the model, as `jb.load` does.
    """
    if is_batch(path):
        return Folder(path).contents(model)
    if inner := sorted(file.parent for file in Path(path).glob(f"*/{_SETTINGS}")):
        raise InputError(f"{path} holds a batch for each of several models. Open one of {listing(inner)}.")
    raise InputError(f"{path} is not the output folder of a batch: it has no {_SETTINGS}.")
