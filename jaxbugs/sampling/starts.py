"""Starting points: the user's own, or short noisy ascents from scattered random points."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxbugs import noise
from jaxbugs.errors import InputError
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.centring import Centring
from jaxbugs.model.model import SAMPLED
from jaxbugs.model.validation import explain_infinite
from jaxbugs.model.values import Data
from jaxbugs.sampling.ascent import Start
from jaxbugs.sampling.cohort import Cohort, put, stack, take
from jaxbugs.sampling.engine import Engine
from jaxbugs.sampling.inits import check_inits, place_inits
from jaxbugs.sampling.kernels.base import State, Tuning
from jaxbugs.sampling.metric import diagonal_metric
from jaxbugs.sampling.placement import find_devices, place

_LEAST_STARTS = 8
_ASCENT_STEPS = 100
_RADII = (2.0, 0.1, 1.0, 5.0, 2.0, 10.0, 5.0, 20.0, 10.0, 40.0)  # tried in turn until the density is finite


def negligible(size: int) -> float:
    """A shortfall in log mass that the noise in a rough estimate of it cannot explain."""
    return 12 + 4 * np.sqrt(size)


def gather(bounds: Sequence[BoundModel], generators: Sequence[np.random.Generator], chains: int) -> Cohort:
    """A cohort with the right shapes, whose chains are nowhere yet."""
    structure, count = bounds[0].structure, len(bounds)
    positions, effects = np.zeros((count, chains, structure.size)), np.zeros((count, structure.centring_size))
    return Cohort(
        member=np.arange(count),
        arrays=stack([bound.arrays for bound in bounds]),
        seeds=np.stack([noise.new_seeds(generator, chains) for generator in generators]),
        state=State(positions, positions[..., 0], positions),
        discrete={SAMPLED: np.array([[bound.arrays.inputs[SAMPLED]] * chains for bound in bounds])}
        if structure.model.sweep
        else {},
        centring=Centring(np.zeros(count), effects, effects + 1),
        metric=diagonal_metric(np.ones((count, 1, structure.size)), structure.dense_size),
        tuning=Tuning(np.full(count, 0.5 * structure.size**-0.25), np.full(count, np.pi / 2), np.full(count, 5)),
        iteration=np.zeros(count, np.int64),
        warmup=np.zeros(count, np.int64),
        evaluations=np.zeros(count, np.int64),
        restarts=np.zeros(count, np.int64),
    )


def find_starts(
    engine: Engine,
    cohort: Cohort,
    bounds: Sequence[BoundModel],
    generators: Sequence[np.random.Generator],
    inits: Sequence[Mapping[str, Any]],
    with_gradient: bool,
) -> tuple[Cohort, dict[int, str]]:
    """The data sets that could be started, and for each other one the reason why not."""
    structure, chains = engine.structure, cohort.seeds.shape[1]
    starts = chains if len(inits) == chains else max(chains, len(inits) + _LEAST_STARTS)
    free = np.ones((cohort.size, starts, structure.size))
    failures: dict[int, str] = {}
    own_inits: list[list[Data]] = [[] for _ in bounds]
    for member, bound in enumerate(bounds):
        try:
            own_inits[member] = [check_inits(structure, bound.translate_inits(given)) for given in inits]
        except InputError as error:
            failures[member] = str(error)
        for chain, given in enumerate(own_inits[member]):
            if (states := given.pop(SAMPLED, None)) is not None:
                np.copyto(cohort.discrete[SAMPLED][member, chain], np.round(states), where=~np.isnan(states))
            for name, value in given.items():
                block, is_open = structure.blocks[name], np.isnan(value)
                free[member, chain, block.span] = is_open.ravel() if block.shape == block.free_shape else is_open.any()

    def scatter(member: int, radius: float) -> Start:
        points = generators[member].uniform(-radius, radius, (starts, structure.size))
        points[1::2] = -points[:-1:2]  # mirrored pairs cannot all fall on one side
        try:
            for chain, given in enumerate(own_inits[member]):
                points[chain] = place_inits(bounds[member], given, points[chain], chain)
        except InputError as error:
            failures[member] = str(error)
        counts = np.where(free[member].any(-1) & with_gradient, _ASCENT_STEPS, 1)
        return Start(points, free[member], noise.new_seeds(generators[member], starts), counts)

    first = stack([scatter(member, _RADII[0]) for member in cohort.member])
    state, log_spread = engine.climb(cohort, first, with_gradient)
    for radius in _RADII[1:]:
        lost = ~np.isfinite(state.log_density)
        again = (lost[:, : len(inits)].any(1) | ((~lost).sum(1) < chains)) & ~np.isin(cohort.member, list(failures))
        if not again.any():
            break
        lanes = stack([scatter(member, radius) for member in cohort.member[again]])
        retried = put((state, log_spread), again, engine.climb(take(cohort, again), lanes, with_gradient))
        state, log_spread = put((state, log_spread), lost, take(retried, lost))

    for member in np.flatnonzero(~np.isfinite(state.log_density).all(1)):
        lost = np.flatnonzero(~np.isfinite(state.log_density[member]))
        if member not in failures and (lost[0] < len(inits) or len(lost) == starts):
            reason = explain_infinite(structure, bounds[member].arrays, first.position[member, lost[0]])
            where = f"at the inits of chain {lost[0]}" if lost[0] < len(inits) else "at any starting point tried"
            failures[int(member)] = f"The log density is not finite {where}. {reason}"

    rows = np.arange(cohort.size)[:, None]
    chosen = _choose(state, log_spread, len(inits), chains)
    scale = np.exp(np.median(log_spread[rows, chosen], 1, keepdims=True))
    cohort = cohort._replace(
        state=jax.tree.map(lambda array: array[rows, chosen], state),
        metric=diagonal_metric(scale, structure.dense_size),
        evaluations=first.turns.sum(1),
    )
    return take(cohort, ~np.isin(cohort.member, list(failures))), failures


def scattered_starts(bound: BoundModel, seed: int, count: int = 4) -> np.ndarray:
    """Plausible positions that lie far apart, for an optimiser."""
    engine = Engine(bound.structure, place(find_devices("auto", 0), False, count))
    generators = [noise.stream(seed, "")]
    cohort, failures = find_starts(engine, gather([bound], generators, count), [bound], generators, [], True)
    if failures:
        raise InputError(failures[0])
    return cohort.state.position[0]


def _choose(state: State, log_spread: np.ndarray, given: int, chains: int) -> np.ndarray:
    """The user's starts, then the plausible ones that lie farthest apart, so that each mode found gets a chain."""
    count, starts, size = state.position.shape
    height, rows = state.log_density, np.arange(count)
    if starts == chains and (given == chains or np.isfinite(height).all()):
        return np.tile(np.arange(chains), (count, 1))
    mass = height + log_spread.sum(-1)
    plausible = (mass >= mass.max(1, keepdims=True) - negligible(size)) | (
        height >= height.max(1, keepdims=True) - negligible(size)
    )
    points = state.position / np.exp(np.median(log_spread, 1, keepdims=True))
    rank = np.argsort(np.argsort(-height, 1), 1)
    distance = np.full((count, starts), 1e300)
    uses = np.where(np.isfinite(height), 0, chains)
    chosen = np.empty((count, chains), int)
    for chain in range(chains):
        merit = np.where(plausible & (uses == 0), distance * (1 - 1e-9 * rank), -1.0 - rank - starts * uses)
        pick = chosen[:, chain] = np.full(count, chain) if chain < given else merit.argmax(1)
        uses[rows, pick] += 1
        distance = np.minimum(distance, np.abs(points - points[rows, pick, None]).max(-1))
    return chosen
