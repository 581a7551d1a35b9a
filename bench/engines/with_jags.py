"""JAGS, with its "base" samplers or its "glm" module, a process a chain."""

import functools
import sys

from bench.problem import NotApplicable, Outcome, Problem, Sampler
from jaxbugs.model.model import Model
from oracles.examples import from_zero
from oracles.jags import run_jags

_KEPT = 2000  # draws a chain


def prepare(problem: Problem, variant: str) -> Sampler:
    if (job := problem.jags) is None:
        raise NotApplicable("the model has no BUGS text")
    run = functools.partial(run_jags, job.text, problem.data, problem.monitor, glm=variant == "glm", inits=job.inits)
    rename = from_zero if type(problem.model) is Model else str
    thin = max(round(job.iterations / _KEPT), 1)

    def sample(seed: int) -> Outcome:
        seconds, draws = run(draws=_KEPT, thin=thin, burn_in=job.burn_in, seed=seed)
        share = job.burn_in / (job.burn_in + _KEPT * thin)  # its command line does not time the phases
        draws = {rename(label): values for label, values in draws.items()}
        return Outcome(draws, share * seconds, (1 - share) * seconds, gigabytes=_children_gigabytes())

    return sample


def _children_gigabytes() -> float:
    """An upper bound, since a child starts as a copy of this process."""
    if sys.platform != "linux":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
