"""One engine on one model, for several seeds. It reads a JSON job, and adds a line of figures a seed to a file."""

import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Settings, peak_gigabytes
from bench.problem import NotApplicable, Outcome, Problem, load
from jaxbugs.results.diagnostics import COLUMNS, describe
from oracles.monte_carlo import QUANTILES, all_errors, tolerance
from oracles.processes import EngineFailed

# Below these, Monte Carlo errors are too large, and too uncertain, for agreement to mean anything.
_LEAST_ESS, _GREATEST_RHAT = 100, 1.05
_FIGURES = {"mean error": ("mean",), "sd error": ("sd",), "quantile error": tuple(QUANTILES)}


def score(problem: Problem, outcome: Outcome, runs: int = 1) -> dict[str, Any]:
    """Accuracy and cost. The verdict allows for the comparisons of this many `runs`."""
    draws = {label: np.asarray(outcome.draws[label], float) for label in problem.labels}
    table = dict(zip(COLUMNS, describe(np.stack(list(draws.values()))).T, strict=True))
    bulk, tail = (float(np.nan_to_num(np.fmin.reduce(table[name]))) for name in ("ess_bulk", "ess_tail"))
    gaps = all_errors(draws, problem.reference, problem.heavy_tailed)
    worst = max(gaps, key=gaps.__getitem__)
    verdict = "right" if gaps[worst] <= tolerance(runs * len(gaps)) else "WRONG"
    if bulk < _LEAST_ESS or np.fmax.reduce(table["rhat"]) > _GREATEST_RHAT or outcome.converged is False:
        verdict = "unconverged"
    elif verdict == "WRONG" and outcome.converged:
        verdict = "WRONG, SAYS CONVERGED"
    seconds = outcome.warmup + outcome.sampling
    largest = {
        title: max((gap for (_, figure), gap in gaps.items() if figure in figures), default=np.nan)
        for title, figures in _FIGURES.items()
    }
    return {"verdict": verdict, **largest, "worst": " ".join(worst)} | {
        "compile s": outcome.compile,
        "warm-up s": outcome.warmup,
        "sampling s": outcome.sampling,
        "to ESS 1000": outcome.compile + outcome.warmup + outcome.sampling * 1000 / max(bulk, 1),
        "bulk/s": bulk / seconds,
        "tail/s": tail / seconds,
        "bulk/1000 grad": 1000 * bulk / outcome.gradients,
        "tail/1000 grad": 1000 * tail / outcome.gradients,
        "divergences": outcome.divergences,
        "peak GB": outcome.gigabytes or peak_gigabytes(),
    }


def main(results: str, source: str, name: str, engine: str, variant: str, clones: str, seeds: int, limit: int) -> None:
    began, defined = time.perf_counter(), load(source)
    problem = defined.get("problem") or defined["make_problem"](name, Settings(clones=Path(clones)))
    sampler = load(engine)["prepare"](problem, variant)
    for seed in range(1, seeds + 1):
        outcome = sampler(seed)
        with open(results, "a") as file:
            print(json.dumps(score(problem, outcome, seeds), default=float), file=file)
        if time.perf_counter() - began + outcome.warmup + outcome.sampling > limit / 3:
            break  # a run this long is timed well enough by fewer seeds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    try:
        main(**json.loads(sys.argv[1]))
    except NotApplicable as reason:
        sys.exit(f"not applicable: {reason}")
    except EngineFailed as failure:
        sys.exit(" ".join(str(failure).split()))
