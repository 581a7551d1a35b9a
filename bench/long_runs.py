"""Long runs of JAGS that serve as references, made once and kept."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.problem import JagsJob
from jaxbugs.results.diagnostics import COLUMNS, describe
from oracles.jags import run_jags
from oracles.monte_carlo import Node


def long_run(saved: Path, job: JagsJob, data: Mapping[str, Any], labels: Sequence[str]) -> dict[str, Node]:
    """The summary of a reference run, which is made only if it has not been `saved`."""
    if not saved.exists():
        monitor, thin = list(dict.fromkeys(label.partition("[")[0] for label in labels)), -(-job.iterations // 20_000)
        _, draws = run_jags(
            job.text, data, monitor, draws=job.iterations // thin, thin=thin, burn_in=job.burn_in, inits=job.inits
        )
        table = pd.DataFrame(describe(np.stack(list(draws.values()))), list(draws), COLUMNS).dropna()
        nodes = table.map(lambda value: float(f"{value:.6g}")).T.to_dict()
        saved.write_text(json.dumps({"chains": 4, "iterations": job.iterations, "nodes": nodes}, indent=1), "utf-8")
    return json.loads(saved.read_text("utf-8"))["nodes"]
