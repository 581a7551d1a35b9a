"""A progress bar on standard error or in a notebook. The driver moves it between compiled calls."""

import sys
from types import TracebackType
from typing import Any


class ProgressBar:
    def __init__(self, wanted: bool | None) -> None:
        """With None, the bar is shown only in a terminal or a notebook."""
        self._bar: Any = None
        if wanted or (wanted is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()))):
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True),
                transient=wanted is None,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> "ProgressBar":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._bar:
            self._bar.stop()

    def announce(self, phase: str, total: int) -> None:
        if self._bar:
            self._bar.reset(self._task, description=phase, total=total or None)

    def tick(self, count: int) -> None:
        if self._bar:
            task = self._bar.tasks[0]
            self._bar.update(self._task, advance=count, total=max(task.total or 0, task.completed + count))
