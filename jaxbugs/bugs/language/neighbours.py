"""OpenBUGS's intrinsic conditional autoregression (Besag, York and Mollié, 1991), from its lists of neighbours."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language.distributions import Misfit, SumsToZero
from jaxbugs.errors import InputError
from jaxbugs.model.distributions.base import POSITIVE, Distribution
from jaxbugs.model.supports import Shape, Support


class IntrinsicCar(Distribution):
    """Normal differences between the two areas of each pair, with `precision` times the pair's weight."""

    domains = {"precision": POSITIVE}
    event_ndim = 1

    def __init__(self, size: int, precision: AnyArray, pairs: AnyArray, weights: AnyArray, rank: AnyArray) -> None:
        """`pairs` is (2, pair), and `rank` is the number of areas less the number of islands that they form."""
        super().__init__(None, (size,), precision=precision)
        self.pairs = pairs
        self.weights = weights
        self.rank = rank

    @property
    def support(self) -> Support:
        return SumsToZero(self.shape)

    def stand_in(self) -> tuple[AnyArray, AnyArray] | None:
        if self.precision.ndim:
            return None
        return jnp.zeros(()), self.precision * self.weights.sum() / self.shape[-1]

    def _log_prob(self, x: jax.Array) -> jax.Array:
        differences = x[..., self.pairs[0]] - x[..., self.pairs[1]]
        squares = jnp.sum(self.weights * differences**2, -1)
        return self.rank / 2 * jnp.log(self.precision) - self.precision * squares / 2

    def _sample(self, key: jax.Array, shape: Shape) -> jax.Array:
        raise InputError("car.normal is improper and cannot be simulated, so it needs data below it.")


def intrinsic_car(pairs: AnyArray, weights: AnyArray, counts: AnyArray, tau: AnyArray, rank: AnyArray) -> Distribution:
    """From the arguments as `as_pairs` leaves them."""
    return IntrinsicCar(counts.shape[-1], tau, pairs, weights, rank)


def has_neighbours(known: Mapping[str, np.ndarray | None]) -> np.ndarray:
    """An area with none has the effect 0, as in OpenBUGS."""
    return _one_list(known["num"]) > 0


def as_pairs(known: Mapping[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    """Each pair of neighbours once, with the areas numbered among those that have any."""
    adjacent, weights, counts = (_one_list(known[name]) for name in ("adj", "weights", "num"))
    if not (np.all(counts >= 0) and len(adjacent) == len(weights) == counts.sum()):
        raise Misfit(
            f"car.normal's num adds up to {counts.sum():g}, but adj has {len(adjacent)} values "
            f"and weights {len(weights)}."
        )
    areas = np.repeat(np.arange(len(counts)), counts.astype(int))
    others = adjacent.astype(int) - 1
    _require_symmetry(areas, others, weights)

    graph = sparse.csr_array((np.ones(len(areas)), (areas, others)), (len(counts), len(counts)))
    islands, _ = csgraph.connected_components(graph)
    is_first_mention = areas < others
    pairs = np.stack([areas[is_first_mention], others[is_first_mention]])
    return {
        "adj": np.searchsorted(np.flatnonzero(counts), pairs),
        "weights": weights[is_first_mention],
        "num": counts[counts > 0],
        "rank": np.array(float(len(counts) - islands)),
    }


def _one_list(argument: np.ndarray | None) -> np.ndarray:
    if argument is None or argument.size != argument.shape[-1]:
        raise Misfit("car.normal needs its neighbours as data, the same throughout any loop.")
    return argument.ravel()


def _require_symmetry(areas: np.ndarray, others: np.ndarray, weights: np.ndarray) -> None:
    mentions = set(zip(areas.tolist(), others.tolist(), weights.tolist(), strict=True))
    one_sided = [(area, other) for area, other, weight in mentions if (other, area, weight) not in mentions]
    if one_sided:
        area, other = min(one_sided)
        raise Misfit(f"Area {area + 1} lists {other + 1} as a neighbour, but is not listed by it with the same weight.")
