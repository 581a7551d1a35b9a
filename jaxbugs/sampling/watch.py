"""What happens between compiled calls: progress, checkpoints, and the answer to Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from jaxbugs.sampling.checkpoint import Checkpoint


@dataclass
class Watch:
    announce: Callable[[str, int], None] = lambda phase, total: None  # each phase, and its transitions
    tick: Callable[[int], None] = lambda transitions: None
    checkpoint: Checkpoint | None = None
    stopping: bool = False  # the run is to finish with the draws that it has
    _has_draws: bool = False

    def once[Tree](self, step: str, like: Any, compute: Callable[[], Tree]) -> Tree:
        """`compute()`, unless a checkpoint has this step's arrays. They form a tree `like` the one given."""
        return self.checkpoint.once(step, like, compute) if self.checkpoint else compute()

    def advanced(self, transitions: int, are_draws: bool) -> None:
        self._has_draws = are_draws
        if self.stopping and not are_draws:
            raise KeyboardInterrupt
        self.tick(transitions)

    @contextlib.contextmanager
    def answering_interrupts(self) -> Iterator[None]:
        """Where there are draws to keep, the first Ctrl-C waits for the compiled call. A second does not."""

        def answer(*_: Any) -> None:
            if self.stopping or not self._has_draws:
                raise KeyboardInterrupt
            self.stopping = True

        is_ours = threading.current_thread() is threading.main_thread()
        if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, answer)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
