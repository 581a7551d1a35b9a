"""Runs JAGS's own command line, a process a chain."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbugs.threads import thread_map
from oracles.processes import EngineFailed, run_process


def r_dump(values: Mapping[str, Any]) -> str:
    lines = []
    for name, value in values.items():
        if isinstance(value, str):
            lines.append(f'"{name}" <- "{value}"')
            continue
        array = np.asarray(value, float)
        cells = f"c({', '.join('NA' if np.isnan(cell) else repr(cell) for cell in array.ravel('F').tolist())})"
        lines.append(f'"{name}" <- ' + (f"structure({cells}, .Dim = c{array.shape})" if array.ndim > 1 else cells))
    return "\n".join(lines) + "\n"


def run_jags(
    text: str,
    data: Mapping[str, Any],
    monitor: Sequence[str],
    *,
    draws: int,
    burn_in: int = 1000,
    thin: int = 1,
    chains: int = 4,
    seed: int = 1,
    glm: bool = False,
    inits: Mapping[str, Any] | None = None,
    limit: float = 3600,
) -> tuple[float, dict[str, np.ndarray]]:
    """The wall time, and each monitored element's draws as (chain, draw)."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bug").write_text(text)
        (folder / "data.R").write_text(r_dump(data))

        def run_chain(chain: int) -> None:
            stream = {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": 1000 * seed + chain}
            (folder / f"inits{chain}.R").write_text(r_dump({**(inits or {}), **stream}))
            commands = [
                "load mix",
                *(["load glm"] if glm else []),
                *(["load dic"] if "deviance" in monitor else []),
                f'cd "{folder}"',
                "model in model.bug\ndata in data.R\ncompile, nchains(1)",
                f"parameters in inits{chain}.R\ninitialize\nupdate {burn_in}",
                *(f"monitor {node}, thin({thin})" for node in monitor),
                f"update {draws * thin}\ncoda *, stem(out{chain}_)\nexit\n",
            ]
            (folder / f"script{chain}").write_text("\n".join(commands))
            _, printed = run_process(["jags", folder / f"script{chain}"], limit)
            if not (folder / f"out{chain}_index.txt").exists():
                raise EngineFailed(printed[-300:])

        began = time.perf_counter()
        thread_map(run_chain, range(chains))
        seconds = time.perf_counter() - began
        values = np.stack(
            [pd.read_csv(folder / f"out{chain}_chain1.txt", sep=r"\s+", header=None)[1] for chain in range(chains)]
        )
        index = [line.split() for line in (folder / "out0_index.txt").read_text().splitlines()]
    return seconds, {label: values[:, int(first) - 1 : int(last)] for label, first, last in index}
