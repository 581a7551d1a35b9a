"""Where the chains start: at the user's inits, and otherwise in the modes that a search finds."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxbugs import noise
from jaxbugs.errors import InputError
from jaxbugs.model import density
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.centring import Centring
from jaxbugs.model.structure import Structure
from jaxbugs.model.validation import explain_infinite
from jaxbugs.model.values import Data
from jaxbugs.sampling.cohort import Cohort, put, stack, take
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.inits import check_inits, place_inits
from jaxbugs.sampling.kernels.base import State, Tuning
from jaxbugs.sampling.lines import follow_lines
from jaxbugs.sampling.metric import diagonal_metric
from jaxbugs.sampling.modes import choose_ends, negligible
from jaxbugs.sampling.placement import find_devices, place
from jaxbugs.sampling.search import NEAR_ZERO, Ends, Search, join, stream

_LEAST_NEAR_ZERO = 8  # starts
_OTHER_RADII = (0.1, 1.0, 5.0, 2.0, 10.0, 5.0, 20.0, 10.0, 40.0)  # tried in order until the density is finite


def gather(bounds: Sequence[BoundModel], generators: Sequence[np.random.Generator], chains: int) -> Cohort:
    """A cohort with the right shapes, whose chains are nowhere yet."""
    structure = bounds[0].structure
    count = len(bounds)
    positions = np.zeros((count, chains, structure.size))
    effects = np.zeros((count, structure.centring_size))
    seeds = np.stack([noise.new_seeds(generator, chains) for generator in generators])
    discrete = stack([_starting_states(bound, own) for bound, own in zip(bounds, seeds, strict=True)])
    return Cohort(
        member=np.arange(count),
        arrays=stack([bound.arrays for bound in bounds]),
        seeds=seeds,
        state=State(position=positions, log_density=positions[..., 0], gradient=positions, discrete=discrete),
        centring=Centring(prior_weight=np.zeros(count), shift=effects, information=effects + 1),
        metric=diagonal_metric(np.ones((count, 1, structure.size)), structure.dense_size),
        tuning=Tuning(
            step_size=np.full(count, 0.5 * structure.size**-0.25),
            length=np.full(count, np.pi / 2),
            max_depth=np.full(count, 5),
        ),
        iteration=np.zeros(count, np.int64),
        warmup=np.zeros(count, np.int64),
        evaluations=np.zeros(count, np.int64),
        restarts=np.zeros(count, np.int64),
    )


def _starting_states(bound: BoundModel, seeds: np.ndarray) -> Data:
    """Each block of sampled states, as (chain, ...)."""
    blocks = bound.structure.sampled_states
    generators = [np.random.default_rng(seed) for seed in seeds] if blocks else []
    return {
        name: np.array([bound.state_ranges[name].start(*pair) for pair in enumerate(generators)], block.dtype)
        for name, block in blocks.items()
    }


def find_starts(
    engine: Engine,
    cohort: Cohort,
    bounds: Sequence[BoundModel],
    generators: Sequence[np.random.Generator],
    inits: Sequence[Mapping[str, Any]],
    with_gradient: bool,
) -> tuple[Cohort, dict[int, str]]:
    """The data sets that could be started, and for each other one the reason why not."""
    structure = engine.structure
    chains = cohort.seeds.shape[1]
    given = _Inits(cohort, bounds, inits)
    seeds = np.concatenate([noise.new_seeds(generator, 1) for generator in generators])
    search = Search(engine, cohort, bounds, seeds, with_gradient)

    needs_search = given.is_open.any((1, 2)) | (len(inits) < chains)
    ends = _search_modes(search, needs_search & given.is_valid, insist=len(inits) < chains)
    if inits:
        # The best modes go to the chains that have no inits.
        ends = jax.tree.map(lambda array: np.roll(array, len(inits), 1), ends)
        ends = _start_at_inits(search, given, ends)

    failures = given.failures
    is_lost = ~np.isfinite(ends.state.log_density)
    for member in np.flatnonzero(is_lost.any(1) & given.is_valid).tolist():
        chain = int(is_lost[member].argmax())
        reason = _why_not_finite(bounds[member], ends.state.position[member, chain])
        where = f"at the inits of chain {chain}" if chain < len(inits) else "at any starting point tried"
        failures[member] = f"The log density is not finite {where}. {reason}"

    scale = np.exp(np.median(ends.log_spread, 1, keepdims=True))
    state = ends.state._replace(discrete=cohort.state.discrete)
    cohort = cohort._replace(
        state=state, metric=diagonal_metric(scale, structure.dense_size), evaluations=search.evaluations
    )
    return take(cohort, ~np.isin(cohort.member, list(failures))), failures


def _why_not_finite(bound: BoundModel, position: np.ndarray) -> str:
    reason = None
    if bound.structure.model.traits.is_checked:
        p = jax.jit(lambda arrays, position: density.unpack(bound.structure, arrays, position).values)(
            bound.arrays, position
        )
        reason = bound.model.explain_zero_density(bound.data, jax.device_get(p))
    return reason or explain_infinite(bound.structure, bound.arrays, position)


def scattered_starts(bound: BoundModel, seed: int, count: int = 4) -> np.ndarray:
    """Plausible positions that lie far apart, as (count, size), for an optimiser."""
    engine = Engine(bound.structure, place(find_devices("auto", 0), False, count))
    generators = [noise.stream(seed, "")]
    cohort, failures = find_starts(engine, gather([bound], generators, count), [bound], generators, [], True)
    if failures:
        raise InputError(failures[0])
    return cohort.state.position[0]


def _search_modes(search: Search, wanted: np.ndarray, insist: bool) -> Ends:
    """One end for each chain. With `insist`, other radii are tried while too few starts have a finite density."""
    chains = search.cohort.seeds.shape[1]
    rows = max(chains, _LEAST_NEAR_ZERO)

    def ascend_near_zero(attempt: int, radius: float, wanted: np.ndarray) -> Ends:
        seeds = stream(search.seeds, 3, attempt)
        position = search.near_zero(rows, radius, stream(seeds, 0))
        return search.ascend(position, 1.0, np.arange(rows) % chains, wanted, stream(seeds, 1))

    near = ascend_near_zero(0, NEAR_ZERO, wanted[:, None])
    far = search.ascend_from_afar(wanted)
    for attempt, radius in enumerate(_OTHER_RADII if insist else (), 1):
        finite = np.isfinite(join([near, far]).state.log_density)
        is_lost = ~finite[:, :rows] & (wanted & (finite.sum(1) < chains))[:, None]
        if not is_lost.any():
            break
        near = _where_finite(ascend_near_zero(attempt, radius, is_lost), near)
    ends = follow_lines(search, join([near, far]))
    return choose_ends(search, ends, rows, chains)


class _Inits:
    """The user's inits for the first chains of each data set. Those of sampled states are written into the cohort."""

    def __init__(self, cohort: Cohort, bounds: Sequence[BoundModel], inits: Sequence[Mapping[str, Any]]) -> None:
        structure = bounds[0].structure
        self.bounds = bounds
        self.count = len(inits)
        self.failures: dict[int, str] = {}
        self.values: list[list[Data]] = [[] for _ in bounds]
        self.is_open = np.ones((cohort.size, self.count, structure.size), bool)  # coordinates that they leave unset
        for member, bound in enumerate(bounds):
            try:
                self.values[member] = [check_inits(structure, bound.translate_inits(given)) for given in inits]
            except InputError as error:
                self.failures[member] = str(error)
            for chain, given in enumerate(self.values[member]):
                for name in given.keys() & structure.sampled_states.keys():
                    allowed = bound.state_ranges[name]
                    values = given.pop(name)
                    states = np.clip(values if allowed.is_real else np.round(values), allowed.lower, allowed.upper)
                    own = cohort.state.discrete[name]
                    own[member, chain] = np.where(np.isnan(states), own[member, chain], states)
                self.is_open[member, chain] = _open_coordinates(structure, given)

    @property
    def is_valid(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.bounds)), list(self.failures))

    def laid_over(self, fallback: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """`fallback` (data set, chain, coordinate), with the inits in their places in the `wanted` chains."""
        position = fallback.copy()
        for member, chain in np.argwhere(wanted).tolist():
            try:
                given = self.values[member][chain]
                position[member, chain] = place_inits(self.bounds[member], given, fallback[member, chain], chain)
            except InputError as error:
                self.failures.setdefault(member, str(error))
        return position


def _open_coordinates(structure: Structure, given: Data) -> np.ndarray:
    is_open = np.ones(structure.size, bool)
    for name, value in given.items():
        block = structure.blocks[name]
        is_missing = np.isnan(value)
        is_open[block.span] = is_missing.ravel() if block.shape == block.free_shape else is_missing.any()
    return is_open


def _start_at_inits(search: Search, inits: _Inits, found: Ends) -> Ends:
    """`found`, with the inits laid over its first chains. What they leave open ascends from what the search found."""
    chains = np.arange(inits.count)

    def complete(attempt: int, fallback: np.ndarray, wanted: np.ndarray) -> Ends:
        position = inits.laid_over(fallback, wanted & inits.is_valid[:, None])
        wanted = wanted & inits.is_valid[:, None]
        ascended = search.ascend(position, inits.is_open, chains, wanted, stream(search.seeds, 4, attempt))
        # An ascent can lose a peak that lies on a step, such as a change point's.
        unmoved = search.evaluate(position, chains, wanted & inits.is_open.any(-1))
        is_worse = ascended.state.log_density < unmoved.state.log_density - negligible(search.structure.size)
        return put(ascended, is_worse, take(unmoved, is_worse))

    ends = complete(0, found.state.position[:, : inits.count], np.ones(inits.is_open.shape[:2], bool))
    for attempt, radius in enumerate((NEAR_ZERO, *_OTHER_RADII), 1):
        is_lost = ~np.isfinite(ends.state.log_density) & inits.is_open.any(-1) & inits.is_valid[:, None]
        if not is_lost.any():
            break
        fallback = search.near_zero(inits.count, radius, stream(search.seeds, 5, attempt))
        ends = _where_finite(complete(attempt, fallback, is_lost), ends)

    # Where only the inits have a finite density, the other chains share them.
    others = jax.tree.map(lambda array: array[:, inits.count :], found)
    shared = jax.tree.map(lambda array: array[:, np.arange(others.chain.shape[1]) % inits.count], ends)
    return join([ends, _where_finite(others, shared)])


def _where_finite(preferred: Ends, otherwise: Ends) -> Ends:
    is_finite = np.isfinite(preferred.state.log_density)
    return put(otherwise, is_finite, take(preferred, is_finite))
