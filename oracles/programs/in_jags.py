"""What JAGS makes of many programs, in one process. It goes through rjags, since JAGS's terminal prints six digits."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oracles.interpreter import Oracle
from oracles.jags import r_dump
from oracles.processes import EngineFailed, run_process
from oracles.programs.generator import Program


class JagsAnswer(NamedTuple):
    refusal: str | None
    log_density: float  # of all the stochastic nodes, at the program's state
    nodes: dict[str, np.ndarray]  # the computed ones, flat with the first index fastest


@functools.cache
def has_rjags() -> bool:
    try:
        run_process(["Rscript", "-e", "library(rjags)"])
    except EngineFailed:
        return False
    return True


def _write(stem: Path, program: Program) -> None:
    joined = dict(program.data)
    for name, values in program.state.items():
        joined[name] = np.fmax(joined.get(name, np.nan), values)
    for kind, values in {"data": program.data, "state": program.state, "joined": joined}.items():
        stem.with_suffix(f".{kind}.R").write_text(r_dump(values))
    computed = Oracle(program.text, program.data).computed_at
    names = dict.fromkeys(name for (name, _), node in computed.items() if not node.statement.in_data_block)
    stem.with_suffix(".nodes").write_text("".join(f"{name}\n" for name in names))
    stem.with_suffix(".bug").write_text(program.text)


def _read(path: Path) -> JagsAnswer:
    lines = path.read_text().replace("NA", "nan").splitlines()
    if lines[0] == "#refused":
        return JagsAnswer(refusal=" ".join(lines[1:]).strip(), log_density=np.nan, nodes={})
    nodes = {name: np.array(values, float) for name, *values in map(str.split, lines)}
    return JagsAnswer(refusal=None, log_density=-nodes.pop("deviance")[0] / 2, nodes=nodes)


def ask_jags(programs: Sequence[Program]) -> list[JagsAnswer]:
    """A program that crashes JAGS counts as refused."""
    with tempfile.TemporaryDirectory() as name:
        stems = [Path(name, str(number + 1)) for number in range(len(programs))]
        for stem, program in zip(stems, programs, strict=True):
            _write(stem, program)
        try:
            run_process(["Rscript", Path(__file__).with_name("evaluate.R"), name, len(programs)])
        except EngineFailed as failure:
            if not has_rjags():
                raise
            done = [_read(stem.with_suffix(".out")) for stem in stems if stem.with_suffix(".out").exists()]
            crashed = JagsAnswer(refusal=f"JAGS crashed: {failure}", log_density=np.nan, nodes={})
            return [*done, crashed, *ask_jags(programs[len(done) + 1 :])]
        return [_read(stem.with_suffix(".out")) for stem in stems]
