"""Runs another engine in a process of its own."""

import os
import signal
import subprocess
import time
from typing import Any

from oracles.examples import ROOT


class EngineFailed(Exception):
    """An engine is missing, crashed or ran out of time. It stays in the table, with this reason."""


def run_process(command: list[Any], limit: float = 3600, **environment: str) -> tuple[float, str]:
    """The wall time and the output of a command."""
    began = time.perf_counter()
    try:
        done = subprocess.run(
            list(map(str, command)),
            env=os.environ | environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise EngineFailed(f"over {limit:.0f} s") from None
    except FileNotFoundError:
        raise EngineFailed("missing") from None
    if done.returncode < 0:
        raise EngineFailed(signal.strsignal(-done.returncode))
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise EngineFailed("missing" if reason.startswith("ModuleNotFoundError") else reason[:100])
    return time.perf_counter() - began, done.stdout
