"""What the suites share: their settings, and running an engine in a process of its own."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from oracles.processes import run_process


@dataclass(frozen=True)
class Settings:
    peer_python: str = sys.executable
    repeats: int = 3
    species: int | None = None
    clones: Path | None = None
    only: tuple[str, ...] = ()
    engines: tuple[str, ...] = ()
    limit: float = 120  # seconds for one engine on one model
    programs: int = 10_000
    first_seed: int = 0

    def clone(self, repository: str, commit: str) -> Path:
        if not self.clones or not (self.clones / repository).is_dir():
            raise SystemExit(f"Clone {repository} at {commit[:7]} into FOLDER/{repository}, and pass --clones FOLDER.")
        return self.clones.resolve() / repository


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
