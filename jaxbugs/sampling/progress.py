"""A progress bar on standard error, in a terminal or a notebook. The driver moves it between compiled calls."""

import sys
from types import TracebackType
from typing import Any


class ProgressBar:
    def __init__(self, wanted: bool | None) -> None:
        """With None, the bar is shown only in a terminal or a notebook."""
        self._bar: Any = None
        if wanted or (wanted is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()))):
            from tqdm import tqdm  # plain text, so that a notebook needs no widgets

            self._bar = tqdm(desc="starting", leave=bool(wanted), unit="")

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.close()

    def announce(self, phase: str, total: int) -> None:
        if self._bar is not None:
            self._bar.set_description_str(phase, refresh=False)
            self._bar.reset(total)

    def tick(self, count: int) -> None:
        if self._bar is not None:
            self._bar.total = max(self._bar.total or 0, self._bar.n + count)
            self._bar.update(count)
