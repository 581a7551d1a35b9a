"""All that needs a card: the device tests, 10,000 species beside the vmapped peers, and the sizes where a GPU wins.

`--only` chooses among the parts: tests, poisson, negative_binomial, steps and sizes.
"""

import subprocess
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
from oracles.examples import ROOT, load_example
from oracles.species import LIKELIHOODS, jaxbugs_model, simulate

PEERS = ("BlackJAX", "NumPyro")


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


def run_device_tests(report: Report) -> None:
    command = [sys.executable, "-m", "pytest", "-q", "-n", "6", "--tb=short", "tests/device"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    report.say(done.stdout if done.returncode else done.stdout.splitlines()[-1])
    report.target("the device tests pass", done.returncode == 0, least=1)


def compare_species(settings: Settings, report: Report, likelihood: str, species: int) -> None:
    report.say(f"\n{species} species, {likelihood}, on {jax.local_devices()[0].device_kind}")
    ours = measure(sys.executable, "jaxbugs", "default", likelihood, species, limit=settings.limit)
    peers = [name for name in PEERS if not settings.engines or name.lower() in " ".join(settings.engines)]
    rows = [measure(settings.peer_python, name, "vmap", likelihood, species, limit=settings.limit) for name in peers]
    judge(report, ours, rows, {PEERS: 5})
    report.target("seconds", ours.get("seconds", np.inf), most=10)


def compare_devices(report: Report, scale: int) -> None:
    """Whole fits on each device, compile included."""
    random, jobs = np.random.default_rng(0), {}
    for size in (scale, 10 * scale, 100 * scale):
        x = random.normal(size=size)
        jobs[f"{size} observations"] = REGRESSION, {"x": x, "y": random.poisson(np.exp(1 + 0.5 * x))}, 4
    for chains in (4, max(scale * 1024 // 10_000, 8)):
        jobs[f"hierarchical, {chains} chains"] = *load_example("raptors")[:2], chains
    for title, (model, data, chains) in jobs.items():
        row: dict[str, object] = {"job": title, "cells a step": model.bind(data).structure.cost * chains}
        for device in dict.fromkeys(("cpu", jax.default_backend())):
            began = time.perf_counter()
            jb.sample(model, data, seed=1, chains=chains, draws=max(4000 // chains, 100), device=device)
            row[f"{device}, seconds"] = time.perf_counter() - began
        report.table([row])


def run(settings: Settings, report: Report) -> None:
    if jax.default_backend() != "gpu" and settings.species is None:
        report.say(
            "JAX finds no GPU, so nothing was measured. With --species N this suite runs on the CPU, as a trial."
        )
        return
    species = settings.species or 10_000
    for part in settings.only or ("tests", *LIKELIHOODS, "steps", "sizes"):
        if part == "tests":
            run_device_tests(report)
        elif part == "steps":
            report.table([step_times(likelihood, species) for likelihood in LIKELIHOODS])
        elif part == "sizes":
            compare_devices(report, species)
        else:
            compare_species(settings, report, part, species)
