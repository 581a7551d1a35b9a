"""One step of the check of one job. It prints its result as JSON."""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

import jaxbugs as jb
from bench.textbooks.jobs import text_of
from oracles.interpreter import Oracle, cells_of
from oracles.points import Point, simulate_point
from oracles.programs.compiled import deviance_at


def _recorded_point(job: Path) -> Point:
    return Point(jb.read_data(job / "data.rds"), jb.read_data(job / "state.rds"), float("nan"), replaced=0)


def interpret(job: Path, saved: Path) -> dict[str, Any]:
    """The interpreter's deviance, at a point that it saves."""
    sys.setrecursionlimit(100_000)  # a node is computed by way of all its ancestors
    if (job / "state.rds").exists():
        point = _recorded_point(job)
        oracle = Oracle(text_of(job.name), point.data)
        oracle.move_to(cells_of(point.state))
        point = point._replace(deviance=oracle.deviance())
    else:
        inits = jb.read_inits(job / "inits.rds") if (job / "inits.rds").exists() else []
        point = simulate_point(text_of(job.name), jb.read_data(job / "data.rds"), inits[0] if inits else {})
    saved.write_bytes(pickle.dumps(point))
    return {"expected": point.deviance, "replaced": point.replaced}


def bind(job: Path, saved: Path) -> dict[str, Any]:
    return {"coordinates": jb.from_bugs(text_of(job.name)).bind(jb.read_data(job / "data.rds")).size}


def explain(job: Path, saved: Path) -> dict[str, Any]:
    point = pickle.loads(saved.read_bytes()) if saved.exists() else _recorded_point(job)
    return {"deviance": deviance_at(text_of(job.name), point.data, point.state)}


if __name__ == "__main__":
    step = {"interpret": interpret, "bind": bind, "explain": explain}[sys.argv[1]]
    try:
        result = step(Path(sys.argv[2]), Path(sys.argv[3]))
    except jb.InputError as error:
        sys.exit(f"refused: {str(error).splitlines()[0]}")
    print(json.dumps(result))
