"""The record of a run's compiled calls, in a folder beside its output.

A run is a function of its seed. To resume, it starts from the beginning and takes each call's result from the record,
which gives the draws of an unbroken run wherever it was stopped.
"""

import contextlib
import json
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.errors import InputError, listing
from jaxbugs.files import LOCK, PathLike, claimed, read_text, replacing, write_text
from jaxbugs.model.binding import BoundModel
from jaxbugs.results.identity import digest, fingerprint, tracing_scope, why_not_same
from jaxbugs.sampling.options import Options
from jaxbugs.version import __version__

FORMAT_VERSION = 2
# Work is written out once it amounts to a fiftieth of the run so far, within these seconds.
_LEAST_WAIT, _MOST_WAIT = 1.0, 120.0


class Job(NamedTuple):
    bound: BoundModel
    options: Options
    has_seed: bool = True  # or else a resumed run takes its checkpoint's
    start: str = ""  # a digest of the fit that is being extended


class Checkpoint:
    def __init__(self, output: PathLike, job: Job) -> None:
        self.folder = Path(f"{output}.checkpoint")
        self.job = job
        self._header = self.folder / "run.json"
        self._recorded: Iterator[np.ndarray] = iter(())
        self._pending: list[np.ndarray] = []
        self._parts = 0
        self._worked = self._written = 0.0  # seconds of computing

    @property
    def exists(self) -> bool:
        return self._header.exists()

    @contextlib.contextmanager
    def opened(self, overwrite: bool) -> Iterator[None]:
        """However the run ends, what it has done is written, unless the checkpoint was discarded."""
        try:
            with claimed(self.folder):
                if self.exists and (reason := self._adopt()):
                    if not overwrite:
                        raise InputError(
                            f"{self.folder} holds an unfinished run {reason}. Repeat that run to finish it, choose "
                            "another output, or ask to overwrite it."
                        )
                    self.discard()
                parts = sorted(self.folder.glob("part-*.npz"))
                self._parts, self._recorded = len(parts), self._read(parts)
                try:
                    yield
                except BaseException:
                    self.flush()
                    raise
        finally:
            if [entry.name for entry in self.folder.glob("*")] in ([], [LOCK]):
                self._tidy()

    def once[Tree](self, step: str, like: Any, compute: Callable[[], Tree]) -> Tree:
        if (entry := next(self._recorded, None)) is not None:
            title, *arrays = (entry[name] for name in entry.dtype.names)
            if title != step:
                raise self._unusable("was made by another version of jaxbugs, or on another kind of device")
            return jax.tree.unflatten(jax.tree.structure(like), map(np.array, arrays))
        began = time.perf_counter()
        result = compute()
        self._worked += time.perf_counter() - began
        arrays = [np.array(step), *jax.tree.leaves(result)]
        self._pending.append(np.array(tuple(arrays), [("", array.dtype, array.shape) for array in arrays]))
        if self._worked - self._written > np.clip(self._worked / 50, _LEAST_WAIT, _MOST_WAIT):
            self.flush()
        return result

    def flush(self) -> None:
        """A full disk does not stop the run. What could not be written is tried again with the next part."""
        self._written = self._worked
        if not self._pending:
            return
        try:
            if not self.exists:
                write_text(self._header, json.dumps(self._settings() | self._origin()), overwrite=False)
            with replacing(self.folder / f"part-{self._parts:08}.npz", False) as scratch, scratch.open("wb") as file:
                np.savez(file, *self._pending)
            self._pending, self._parts = [], self._parts + 1
        except (OSError, InputError) as error:
            warnings.warn(f"The run goes on, but its checkpoint could not be written: {error}", stacklevel=1)

    def discard(self) -> None:
        """The last part first, so that what a crash leaves is still the start of a run."""
        self._pending, self._recorded = [], iter(())
        for file in (*sorted(self.folder.glob("part-*.npz"), reverse=True), self._header):
            file.unlink(missing_ok=True)

    def _tidy(self) -> None:
        with contextlib.suppress(OSError, InputError):
            with claimed(self.folder):  # which fails if the folder is another run's
                pass
            (self.folder / LOCK).unlink(missing_ok=True)
            self.folder.rmdir()

    def _settings(self) -> dict[str, Any]:
        job = self.job
        return job.options.settings() | {"data": digest(job.bound.data), "start": job.start}

    def _origin(self) -> dict[str, Any]:
        model = fingerprint(self.job.bound)
        return {"format": FORMAT_VERSION, "release": __version__, "model": model, "scope": tracing_scope()}

    def _adopt(self) -> str | None:
        """Take on the recorded run, or say how it differs from this one."""
        try:
            recorded = json.loads(read_text(self._header))
        except json.JSONDecodeError:
            return "that is damaged"
        if (recorded.get("format"), recorded.get("release")) != (FORMAT_VERSION, __version__):
            return f"that only jaxbugs {recorded.get('release', '0.1.0')} can finish"
        changed = [name for name, value in self._settings().items() if recorded.get(name) != value]
        if "seed" in changed and not self.job.has_seed:
            changed.remove("seed")
        if changed:
            return f"that differs in its {listing(changed)}"
        if other := why_not_same(self.job.bound, recorded["model"], recorded["scope"]):
            return f"of {other}"
        self.job = self.job._replace(options=replace(self.job.options, seed=recorded["seed"]))
        return None

    def _read(self, parts: list[Path]) -> Iterator[np.ndarray]:
        for number, part in enumerate(parts):
            try:
                with np.load(part) as archive:
                    entries = list(archive.values())
            except (OSError, ValueError, EOFError, zipfile.BadZipFile):
                entries = []
            if not entries or part.name != f"part-{number:08}.npz":
                raise self._unusable(f"is damaged from {part.name} on. Without those parts, the rest would resume")
            yield from entries

    def _unusable(self, reason: str) -> InputError:
        return InputError(f"{self.folder} {reason}. To start afresh, remove the folder.")
