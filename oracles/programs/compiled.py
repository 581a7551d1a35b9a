"""What the compiler makes of a program. Nothing else in this package touches jaxbugs, but for its parser."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxbugs as jb
from jaxbugs.model.binding import bind
from jaxbugs.model.gaps import with_gaps_filled
from jaxbugs.model.likelihood import make_term
from jaxbugs.model.model import Request, derive
from jaxbugs.model.values import as_data
from oracles.programs.in_numpy import in_numpy

type Arrays = Mapping[str, np.ndarray]

# Each program runs only once or twice, so all its cost is in compiling.
_QUICK_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
}


class Evaluation(NamedTuple):
    log_density: float
    slope: float  # JAX's gradient times the direction
    nodes: dict[str, np.ndarray]  # the monitored ones, some of which are drawn at random


@contextlib.contextmanager
def without_disk_cache() -> Iterator[None]:
    """No program comes twice, so keeping it would only push useful ones out."""
    threshold = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", np.inf)
    try:
        yield
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", threshold)


def deviance_at(text: str, data: Any, state: Any, dialect: str | None = None) -> float:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return jb.explain(jb.from_bugs(text, dialect=dialect), data, at=state).deviance


class Compiled:
    """A program bound to its data, with one function for its density, its gradient and its monitored nodes.

    JAX traces and differentiates that function. XLA then runs it, or NumPy does, which is several times cheaper.
    """

    def __init__(self, text: str, data: Arrays, monitor: Sequence[str], through_xla: bool) -> None:
        model = jb.from_bugs(text, dialect="jags")
        request = Request(monitor=tuple(monitor))
        self._specialised = model.specialise(as_data(data), request)
        self._bound = bind(model, data, request) if through_xla else None
        self._function = None

    def held(self, state: Arrays) -> dict[str, np.ndarray]:
        """For each variable, which cells the density is a function of. The rest are summed out or simulated."""
        numbered = {}
        count = 0
        for name, values in state.items():
            numbered[name] = count + np.arange(np.size(values), dtype=float).reshape(np.shape(values))
            count += np.size(values)
        taken = np.concatenate([[], *self._specialised.translate_inits(numbered).values()], axis=None)
        return {name: np.isin(numbers, taken) for name, numbers in numbered.items()}

    def _log_density(self, p: Arrays) -> jax.Array:
        if self._bound:
            return self._bound.log_prob(p)
        # What `log_prob` adds up. Binding would trace it all once more, which is a third of the time.
        model, data = self._specialised.model, self._specialised.data
        inputs = {name: jnp.asarray(with_gaps_filled(array)) for name, array in data.items()}
        total = model.extra_log_density(p, inputs)
        for name, entry in model.likelihood_entries(p, inputs).items():
            total += jnp.sum(make_term(name, entry, jax.tree.map(jnp.asarray, data)).pointwise)
        for name in model.params:
            prior = model.declare(name, p, inputs).prior
            total += jnp.sum(prior.log_prob(p[name])) if prior else 0.0
        return total

    def _evaluate(self, parameters: Arrays, states: Arrays) -> Any:
        data = jax.tree.map(jnp.asarray, self._specialised.data)
        nodes = derive(self._specialised.model.derived, {**parameters, **states}, data, lambda: jax.random.key(0))
        return jax.value_and_grad(lambda values: self._log_density({**values, **states}))(parameters), nodes

    def evaluate(self, state: Arrays, direction: Arrays) -> Evaluation:
        blocks = self._specialised.model.params
        given = self._specialised.translate_inits(state)
        # A model with no continuous node has a parameter that stands for none.
        parameters = {name: np.asarray(given.get(name, 0.0)) for name in blocks}
        states = {name: values for name, values in given.items() if name not in blocks}
        if self._function is None and self._bound:
            self._function = jax.jit(self._evaluate).lower(parameters, states).compile(_QUICK_COMPILE)
        elif self._function is None:
            self._function = in_numpy(self._evaluate, parameters, states)
        (log_density, gradient), nodes = jax.device_get(self._function(parameters, states))
        steps = self._specialised.translate_inits(direction)
        slope = sum(np.sum(gradient[name] * steps[name]) for name in blocks if name in steps)
        return Evaluation(float(log_density), float(slope), nodes)
