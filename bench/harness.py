"""What the suites share: their settings, and running an engine in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Settings:
    peer_python: str = sys.executable
    repeats: int = 3
    species: int | None = None
    clones: Path | None = None
    only: tuple[str, ...] = ()
    engines: tuple[str, ...] = ()
    limit: float = 120  # seconds for one engine on one model

    def clone(self, repository: str, commit: str) -> Path:
        if not self.clones or not (self.clones / repository).is_dir():
            raise SystemExit(f"Clone {repository} at {commit[:7]} into FOLDER/{repository}, and pass --clones FOLDER.")
        return self.clones.resolve() / repository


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
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise EngineFailed("missing" if reason.startswith("ModuleNotFoundError") else reason[:100])
    return time.perf_counter() - began, done.stdout


def run_worker(python: str, module: str, *arguments: Any, limit: float = 3600) -> dict[str, np.ndarray]:
    """The arrays that a module saves to the .npz path given as its first argument, with every compile cache cold."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.npz")
        run_process([python, "-m", module, path, *arguments], limit, JAXBUGS_CACHE="")
        with np.load(path) as saved:
            return dict(saved)


def peak_gigabytes() -> float:
    """Of this process."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
