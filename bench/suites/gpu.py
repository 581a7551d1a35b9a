"""10,000 species beside the vmapped peers, the cost of a leapfrog step, and the sizes from which a GPU wins."""

import sys
import time
from collections.abc import Callable

import jax
import numpy as np

import jaxbugs as jb
from bench.checks.worker import REGRESSION
from bench.harness import Settings
from bench.report import Report
from bench.species.suite import judge, measure
from jaxbugs import noise
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.placement import place
from jaxbugs.sampling.starts import gather
from oracles.examples import load_example
from oracles.species import LIKELIHOODS, jaxbugs_model, simulate


def second_call(function: Callable[[], object]) -> float:
    jax.block_until_ready(function())
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def step_times(likelihood: str, species: int) -> dict[str, float]:
    """One leapfrog step of all chains; and its floor, the time of the model's arithmetic at a matrix product's rate."""
    design, counts = simulate(1)
    bound = jaxbugs_model(likelihood).bind({"X": design, "y": counts[0]})
    engine = Engine(bound.structure, place(tuple(jax.local_devices()), True, 4, species))
    cohort = gather([bound] * species, [noise.stream(0, "")] * species, 4)
    cohort = cohort.tuned(step_size=1e-9, length=1.0, max_depth=10)
    step = second_call(lambda: engine.advance(Hmc(), cohort, 5, False)[1].positions) / (5 * 1023)
    cost = jax.jit(jax.grad(bound.unconstrained_log_prob)).lower(np.zeros(bound.size)).compile().cost_analysis()
    square = jax.numpy.ones((4096, 4096))
    rate = 2 * 4096**3 / second_call(lambda: square @ square)
    floor = 4 * species * (cost["flops"] + 30 * cost.get("transcendentals", 0)) / rate
    return {"likelihood": likelihood, "step, us": 1e6 * step, "floor, us": 1e6 * floor}


def run(settings: Settings, report: Report) -> None:
    if jax.default_backend() != "gpu" and settings.species is None:
        report.say(
            "JAX finds no GPU, so nothing was measured. With --species N this suite runs on the CPU, as a trial."
        )
        return
    species = settings.species or 10_000
    for likelihood in LIKELIHOODS:
        report.say(f"\n{species} species, {likelihood}, on {jax.local_devices()[0].device_kind}")
        ours = measure(sys.executable, "jaxbugs", "default", likelihood, species)
        rows = [measure(settings.peer_python, name, "vmap", likelihood, species) for name in ("BlackJAX", "NumPyro")]
        judge(report, ours, rows, {("BlackJAX", "NumPyro"): 5})
        report.target("seconds", ours["seconds"], most=15)
    report.table([step_times(likelihood, species) for likelihood in LIKELIHOODS])

    random, jobs = np.random.default_rng(0), {}
    for size in (species, 10 * species, 100 * species):
        x = random.normal(size=size)
        jobs[f"{size} observations"] = REGRESSION, {"x": x, "y": random.poisson(np.exp(1 + 0.5 * x))}, 4
    for chains in (4, max(species * 1024 // 10_000, 8)):
        jobs[f"hierarchical, {chains} chains"] = *load_example("raptors")[:2], chains
    rows = []
    for title, (model, data, chains) in jobs.items():
        rows.append({"job": title, "cells a step": model.bind(data).structure.cost * chains})
        for device in dict.fromkeys(("cpu", jax.default_backend())):
            began = time.perf_counter()
            jb.sample(model, data, seed=1, chains=chains, draws=max(4000 // chains, 100), device=device)
            rows[-1][f"{device}, seconds"] = time.perf_counter() - began
    report.table(rows)
