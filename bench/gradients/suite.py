"""A compiled BUGS gradient beside its hand-written twin's and NumPyro's, and the time from text to a bound model."""

import sys
import time

import numpy as np

import jaxbugs as jb
from bench.harness import Settings, run_worker
from bench.report import Report

WITH_STATES = ("gaussian_mixture",)  # shown, but the target is for models without discrete states
MIXED_MODEL = """model {
  for (i in 1:N) { y[i] ~ dnorm(a + b * x[i] + u[g[i]], tau) }
  for (j in 1:J) { u[j] ~ dnorm(0, tau.u) }
  a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); tau ~ dgamma(1, 1); tau.u ~ dgamma(1, 1)
}"""


def seconds_to_bind(size: int) -> float:
    random = np.random.default_rng(0)
    data = {"N": size, "J": size // 100, "g": random.integers(1, size // 100 + 1, size)}
    data |= {"x": random.normal(size=size), "y": random.normal(size=size)}
    began = time.perf_counter()
    jb.from_bugs(MIXED_MODEL).bind(data)
    return time.perf_counter() - began


def run(settings: Settings, report: Report) -> None:
    first, large = seconds_to_bind(100_000), seconds_to_bind(1_000_000)
    report.target("seconds from text to a bound model of 100,000 observations, imports included", first, most=1)
    report.target("time for 10 times as many", large / first, most=10)
    report.say(f"With everything imported: {seconds_to_bind(100_001):.2f} s and {large:.2f} s.")
    ours = run_worker(sys.executable, "bench.gradients.worker", "jaxbugs")
    numpyro = run_worker(settings.peer_python, "bench.gradients.worker", "NumPyro")
    rows = [
        {"model": name, "BUGS, us": times[0], "Python, us": times[1], "ratio": times[0] / times[1]}
        | (
            {"NumPyro, us": numpyro[name][1], "over NumPyro": numpyro[name][0] / numpyro[name][1]}
            if name in numpyro
            else {}
        )
        for name, times in ours.items()
    ]
    report.table(rows)
    report.target(
        "BUGS over its twin, worst", max(row["ratio"] for row in rows if row["model"] not in WITH_STATES), most=1.3
    )
    report.target("BUGS over NumPyro, worst", max(row.get("over NumPyro", 0) for row in rows), most=1)
