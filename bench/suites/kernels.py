"""Our NUTS and HMC beside BlackJAX's, in the same driver, after the same warm-up."""

import time
from typing import Any

import jax

from bench.harness import Settings
from bench.report import Report
from jaxbugs import noise
from jaxbugs.model.binding import BoundModel
from jaxbugs.sampling.cohort import Cohort
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.kernels.base import Kernel
from jaxbugs.sampling.kernels.hmc import Hmc
from jaxbugs.sampling.kernels.nuts import Nuts
from jaxbugs.sampling.options import check_options
from jaxbugs.sampling.placement import find_devices, place
from jaxbugs.sampling.starts import find_starts, gather
from jaxbugs.sampling.warmup import warm_up
from oracles.blackjax_kernels import BlackjaxKernel
from oracles.examples import load_example


def warmed_up(
    bound: BoundModel, chains: int = 4, vectorize: bool = False, device: str = "cpu"
) -> tuple[Engine, Cohort]:
    """Chains that are ready for any kernel."""
    options = check_options(
        seed=1, chains=chains, draws=None, warmup=None, thin=1, kernel="nuts", inits=None, monitor=None
    )
    engine = Engine(bound.structure, place(find_devices(device, 0), vectorize, chains, None))
    generators = [noise.stream(1, "")]
    cohort, _ = find_starts(engine, gather([bound], generators, chains), [bound], generators, [], True)
    [(_, cohort)] = warm_up(engine, options, Nuts(), cohort)
    return engine, cohort


def run(settings: Settings, report: Report) -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    rows = []
    for example, count in (("dugongs", 20_000), ("raptors", 300)):
        model, data, _ = load_example(example)
        engine, cohort = warmed_up(model.bind(data))
        for kernel in (Nuts(), BlackjaxKernel("nuts"), Hmc(), BlackjaxKernel("hmc")):
            began = time.perf_counter()
            # A wrapper is a new kernel, so it is compiled afresh.
            engine.advance(fresh := _Fresh(kernel), cohort, 1, adapt=False)
            compiled = time.perf_counter()
            _, window = engine.advance(fresh, cohort, count, adapt=False)
            step = (time.perf_counter() - compiled) / window.statistics["n_steps"].sum()
            source = "BlackJAX" if isinstance(kernel, BlackjaxKernel) else "jaxbugs"
            rows.append(
                {
                    "model": example,
                    "kernel": f"{source} {kernel.name}",
                    "compile s": compiled - began,
                    "us a step": step * 1e6,
                }
            )
    report.table(rows)
    for ours, theirs in zip(rows[::2], rows[1::2], strict=True):
        report.target(
            f"{ours['model']}, {ours['kernel']}: times faster to compile",
            theirs["compile s"] / ours["compile s"],
            least=1,
        )


class _Fresh:
    def __init__(self, kernel: Kernel) -> None:
        self.name, self.kernel = kernel.name, kernel

    def __call__(self, *arguments: Any) -> Any:
        return self.kernel(*arguments)
