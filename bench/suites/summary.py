"""The summary of 4,000 draws x 1,500 parameters beside ArviZ's, and the compiles that a second fit needs."""

import dataclasses
import timeit

import arviz
import jax
import numpy as np

import jaxbugs as jb
from bench.harness import Settings
from bench.report import Report
from oracles.examples import load_example


def run(settings: Settings, report: Report) -> None:
    model, data, _ = load_example("raptors")
    fit = jb.sample(model, data, seed=1, draws=1000)
    tree = fit.to_arviz()
    ours = min(timeit.repeat(lambda: dataclasses.replace(fit, table={}).summary(), number=1, repeat=3))
    theirs = min(timeit.repeat(lambda: arviz.summary(tree), number=1, repeat=2))
    report.table([{"engine": "jaxbugs", "seconds": ours}, {"engine": "ArviZ", "seconds": theirs}])
    report.target("times faster than ArviZ", theirs / ours, least=5)

    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, seconds, **_: events.append(event))
    jb.sample(model, data | {"y": np.random.default_rng(1).poisson(data["y"])}, seed=2, draws=1000)
    report.target("compiles in a second fit", sum("backend_compile" in event for event in events), most=0)
