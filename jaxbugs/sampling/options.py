"""The settings of a run, checked before any work is done."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbugs.errors import InputError, require_count, unknown_name
from jaxbugs.memory import require_memory
from jaxbugs.model.structure import Structure
from jaxbugs.results.identity import digest
from jaxbugs.sampling.kernels.registry import BY_NAME

KERNELS = ("auto", *BY_NAME)
DEFAULT_CHAINS = 4
FIRST_DRAWS = 1000


@dataclass(frozen=True)
class Options:
    seed: int
    chains: int
    draws: int | None
    warmup: int | None
    thin: int
    kernel: str
    inits: tuple[Mapping[str, Any], ...]  # for the first chains
    monitor: tuple[str, ...] | None
    job_size: int = 1  # data sets that will share the compiled programs

    @property
    def first_draws(self) -> int:
        return FIRST_DRAWS if self.draws is None else self.draws

    def settings(self) -> dict[str, Any]:
        """All that must stay the same when a run is resumed, in a form that JSON holds."""
        return {name: getattr(self, name) for name in ("seed", "chains", "draws", "warmup", "thin", "kernel")} | {
            "monitor": self.monitor and list(self.monitor),
            "inits": list(map(digest, self.inits)),
        }

    def stored(self, structure: Structure) -> tuple[str, ...]:
        """Every parameter, and the derived quantities that are monitored."""
        for name in self.monitor or ():
            if name not in structure.blocks and name not in structure.derived:
                raise unknown_name("quantity to monitor named", name, [*structure.blocks, *structure.derived])
        return (
            *structure.blocks,
            *(name for name in structure.derived if self.monitor is None or name in self.monitor),
        )

    def bytes_needed(self, structure: Structure) -> int:
        """For one data set's first round of draws, with the copies made while they are gathered."""
        shapes = {name: block.shape for name, block in structure.blocks.items()} | structure.derived
        cells = sum(math.prod(shapes[name]) for name in self.stored(structure)) + 8
        state_bytes = sum(
            math.prod(block.shape) * np.dtype(block.dtype).itemsize for block in structure.states.values()
        )
        return self.chains * (2 * self.first_draws * (8 * cells + state_bytes) + self.thin * 128)

    def require_memory(self, structure: Structure) -> None:
        advice = "Keep fewer draws (thin a long run), or do not monitor large derived quantities."
        require_memory(self.bytes_needed(structure), "The draws", advice)


def check_options(
    *,
    seed: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    kernel: str = "auto",
    inits: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    monitor: str | Iterable[str] | None = None,
) -> Options:
    if kernel not in KERNELS:
        raise unknown_name("kernel", kernel, KERNELS)
    listed = [] if inits is None or isinstance(inits, Mapping) else inits
    if not isinstance(listed, list | tuple) or not all(isinstance(given, Mapping) for given in listed):
        raise InputError("inits must be a dict of starting values, or a list with one such dict a chain.")
    chains = max(DEFAULT_CHAINS, len(listed)) if chains is None else require_count("chains", chains, 1)
    if len(listed) > chains:
        raise InputError(f"There are inits for {len(listed)} chains, but only {chains} are to be run.")
    names = None if monitor is None else (monitor,) if isinstance(monitor, str) else tuple(dict.fromkeys(monitor))
    if names == ():
        raise InputError("monitor names nothing. Leave it out to report everything.")
    if seed is not None and require_count("seed", seed, 0) >= 2**63:
        raise InputError(f"seed must be below 2**63, not {seed}.")
    return Options(
        seed=secrets.randbits(31) if seed is None else int(seed),
        chains=chains,
        draws=None if draws is None else require_count("draws", draws, 1),
        warmup=None if warmup is None else require_count("warmup", warmup, 0),
        thin=require_count("thin", thin, 1),
        kernel=kernel,
        inits=(inits,) * chains if isinstance(inits, Mapping) else tuple(listed),
        monitor=names,
    )
