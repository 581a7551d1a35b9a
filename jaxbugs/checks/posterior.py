"""A fit joined to its model again, and the one way in which checks visit its draws: vectorised, a chunk at a time."""

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxbugs.errors import InputError, ReliabilityWarning, listing, require_count, unknown_name
from jaxbugs.model.binding import BoundModel, bind
from jaxbugs.model.model import Request, Values
from jaxbugs.model.structure import Arrays, Structure
from jaxbugs.results.audit import request_for
from jaxbugs.results.fit import Fit
from jaxbugs.results.identity import model_of, require_same_model
from jaxbugs.threads import core_count, thread_map

_CALL_CELLS = 2**20  # of the widest array in one compiled call
_FEW_DRAWS, _CALL_DRAWS = 20, 500


class Draw(NamedTuple):
    """What a function of one draw is given."""

    arrays: Arrays
    p: Values
    key: Array
    shared: Any  # further arrays, the same for every draw


@dataclass(frozen=True, eq=False)
class Posterior:
    bound: BoundModel
    draws: dict[str, np.ndarray]  # the parameters and the discrete states, as (draw, ...), one chain after another
    seed: int
    fit: Fit | None = None  # None where the draws are not a posterior's
    quiet: bool = False  # the caller reports the doubts itself

    @property
    def count(self) -> int:
        return len(next(iter(self.draws.values())))

    @property
    def structure(self) -> Structure:
        return self.bound.structure

    @property
    def chains(self) -> int:
        return len(self.fit.stats["lp"]) if self.fit else 1

    def quietly(self) -> "Posterior":
        return replace(self, quiet=True)

    def describe(self, names: tuple[str, ...]) -> str:
        """Which likelihood a criterion is of."""
        remark = self.structure.model.traits.remark
        return f"of {listing(names)}, given {listing(self.structure.blocks)}" + f", {remark}" * bool(remark)

    def given_states(self) -> "Posterior":
        return replace(self, bound=self.bound.conditional)

    def subset(self, chosen: np.ndarray) -> "Posterior":
        return replace(self, draws={name: array[chosen] for name, array in self.draws.items()})

    def variables(self, var: str | None, need: str, simulated: bool = False) -> tuple[str, ...]:
        """The entries of the likelihood that a check covers. `need` names the check, for errors."""
        observed = self.structure.observed
        is_bugs = self.structure.model.traits.first_index == 1
        if not observed and is_bugs:
            raise InputError(f"{need} needs observations, but the data give no node on the left of a ~.")
        if not observed:
            raise InputError(
                f"{need} needs a likelihood, and the model has only log_density. Move the data's part to "
                'likelihood=lambda p, data: {"y": dist.Normal(...)}.'
            )
        if var is not None and var not in observed:
            raise unknown_name("observed variable", var, observed)
        names = tuple(sorted(observed)) if var is None else (var,)
        bare = [name for name in names if observed[name].family is None]
        if simulated and bare:
            if is_bugs:
                reason = "the model gives it only a density, from which nothing can be simulated."
            else:
                reason = (
                    "its likelihood is a bare array of log-likelihoods. Give it a distribution instead (any object "
                    "with log_prob and sample serves)."
                )
            others = " The var option chooses another variable." if len(bare) < len(names) else ""
            raise InputError(f"{need} needs replicates of {bare[0]!r}, but {reason}{others}")
        return names

    def variable(self, var: str | None, need: str) -> str:
        """The one entry that is to be replicated."""
        if var is None and len(self.structure.observed) > 1:
            choices = listing(self.structure.observed)
            raise InputError(f"{need} is for one variable. Choose among {choices} with the var option.")
        return self.variables(var, need, simulated=True)[0]

    def present(self, name: str) -> np.ndarray:
        """For each unit of an entry, whether it was observed."""
        shape = self.structure.observed[name].unit_shape
        if name not in self.bound.arrays.observed:
            return np.ones(shape, bool)
        values = self.bound.arrays.observed[name]
        return ~np.isnan(values).all(tuple(range(len(shape), values.ndim)))

    def chunk_size(self, width: int = 0) -> int:
        cells = _CALL_CELLS * (1 if self._device().platform == "cpu" else 16)
        width = max(self.structure.widest, width)
        # Each call redoes what depends only on the data, so it takes several draws wherever they fit.
        return int(np.clip(max(cells // width, min(_FEW_DRAWS, 4 * cells // width)), 1, min(_CALL_DRAWS, self.count)))

    def chunks(
        self, function: Callable[..., Array], *options: Any, shared: Any = None, width: int = 0
    ) -> Iterator[np.ndarray]:
        """`function(structure, draw, *options)`, which gives a vector, as (cell, draw) for each run of draws.

        `width` is its widest array, if that is wider than the model's. Random numbers depend on the seed and the
        draw's place alone, so every check sees the same replicates.
        """
        size = self.chunk_size(width)
        common = jax.device_put((self.bound.arrays, shared, np.int64(self.seed)), self._device())
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(shared))
        program = _program(self.structure, function, options, (size, shapes))

        def call(start: int) -> np.ndarray:
            places = np.minimum(np.arange(start, start + size), self.count - 1)
            p = {name: array[places] for name, array in self.draws.items()}
            return np.asarray(program(*common, p, places))[: self.count - start].T

        yield call(0)  # compiled once, before the threads want it
        starts, together = range(size, self.count, size), min(core_count(), 8)
        for first in range(0, len(starts), together):
            yield from thread_map(call, starts[first : first + together])

    def gather(self, chunks: Iterator[np.ndarray]) -> np.ndarray:
        """All the chunks together, as (draw, cell)."""
        result, done = None, 0
        for chunk in chunks:
            result = np.empty((self.count, len(chunk))) if result is None else result
            result[done : (done := done + chunk.shape[1])] = chunk.T
        return result

    def cautions(self, *notes: str) -> list[str]:
        """The reasons to doubt a result, each also issued as a warning."""
        doubts = [note for note in notes if note]
        if self.fit is not None and not self.fit.converged:
            doubts.insert(0, "The fit did not converge, so its checks are not to be trusted either.")
        for doubt in [] if self.quiet else doubts:
            warnings.warn(doubt, ReliabilityWarning, stacklevel=4)
        return doubts

    def _device(self) -> Any:
        wanted = self.fit.run.device.split()[0] if self.fit else "cpu"
        return jax.local_devices(backend="cpu" if wanted == "cpu" else None)[0]


type Fitted = Fit | Posterior


def request_of(fit: Fit) -> Request:
    return request_for(fit)._replace(monitor=())


def stream_seed(fit: Fit, seed: int | None = None) -> int:
    """The seed of a check's random numbers, from the caller's `seed` or else the run's.

    It is mixed with the first chain's seed, which comes from the data set's name and is saved with every fit. So the
    members of a batch have independent replicates, however they were reached.
    """
    chosen = fit.run.seed if seed is None else require_count("seed", seed, 0)
    generator = np.random.default_rng([chosen, int(fit.state["seeds"][0])])
    return int(generator.integers(2**63))


def posterior_of(fit: Any, seed: int | None = None, bound: BoundModel | None = None) -> Posterior:
    """`bound` spares the binding, where the caller has it."""
    if isinstance(fit, Fit):
        bound = bound or bind(model_of(fit), fit.data, request_of(fit))
        fit = require_same_model(fit, bound)
        unknowns = {name: fit.draws[name] for name in bound.structure.blocks} | fit.states
        draws = {name: array.reshape(fit.stats["lp"].size, *array.shape[2:]) for name, array in unknowns.items()}
        fit = Posterior(bound, draws, stream_seed(fit), fit)
    if not isinstance(fit, Posterior):
        raise InputError(f"A check needs a Fit, as jb.sample returns, not {type(fit).__name__}.")
    if seed is None:
        return fit
    return replace(fit, seed=stream_seed(fit.fit, seed) if fit.fit else require_count("seed", seed, 0))


def require_same_data(posteriors: Mapping[str, Posterior], var: str | None = None) -> None:
    def observations(posterior: Posterior) -> dict[str, np.ndarray]:
        """A bare log-likelihood that names no data is known only by its shape."""
        posterior = replace(posterior, bound=posterior.bound.unpadded or posterior.bound)
        posterior = posterior.given_states() if var is None else posterior
        observed = posterior.bound.arrays.observed
        return {name: observed.get(name, posterior.present(name)) for name in posterior.variables(var, "A comparison")}

    (first, expected), *others = ((name, observations(posterior)) for name, posterior in posteriors.items())
    for other, found in others:
        if set(found) != set(expected):
            reason = f"one describes {listing(expected)}, and the other {listing(found)}"
        elif unequal := [name for name in found if not np.array_equal(found[name], expected[name], equal_nan=True)]:
            reason = f"their values of {unequal[0]!r} differ"
        else:
            continue
        raise InputError(f"{first} and {other} are fits to different data, and cannot be compared: {reason}.")


@functools.lru_cache(maxsize=64)
def _program(structure: Structure, function: Callable[..., Array], options: tuple, shapes: Any) -> Callable[..., Array]:
    def at_draw(arrays: Arrays, shared: Any, seed: Array, p: Values, place: Array) -> Array:
        return function(structure, Draw(arrays, p, jax.random.fold_in(jax.random.key(seed), place), shared), *options)

    return jax.jit(jax.vmap(at_draw, (None, None, None, 0, 0)))
