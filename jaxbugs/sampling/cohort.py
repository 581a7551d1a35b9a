"""The chains of several data sets that share a structure. Every array has a leading axis of data sets."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbugs.model.centring import Centring
from jaxbugs.model.structure import Arrays
from jaxbugs.sampling.kernels.base import State, Tuning
from jaxbugs.sampling.metric import Metric


class Cohort(NamedTuple):
    member: np.ndarray  # each data set's place in the job
    arrays: Arrays
    seeds: np.ndarray  # (data set, chain)
    state: State  # (data set, chain, ...)
    centring: Centring
    metric: Metric
    tuning: Tuning
    iteration: np.ndarray
    warmup: np.ndarray  # transitions before the first draw that is kept
    evaluations: np.ndarray  # of the density, by all chains together
    restarts: np.ndarray  # of chains that were stranded far from the posterior

    @property
    def size(self) -> int:
        return len(self.member)

    def snapshot(self, index: int) -> dict[str, np.ndarray]:
        """Where one data set's chains stand, and all that warm-up learned for them."""
        parts: dict[str, Any] = {"seeds": self.seeds, "iteration": self.iteration}
        for record in (self.state, self.centring, self.metric, self.tuning):
            parts |= record._asdict()
        parts |= parts.pop("discrete")
        return {name: np.array(array[index]) for name, array in parts.items()}

    def restored(self, snapshot: dict[str, np.ndarray]) -> "Cohort":
        """This cohort of one, standing where `snapshot` says."""
        saved: dict[str, Any] = {name: array[None] for name, array in snapshot.items()}
        saved["discrete"] = {name: saved[name] for name in self.state.discrete}
        records = {name: getattr(self, name) for name in ("state", "centring", "metric", "tuning")}
        return self._replace(
            seeds=saved["seeds"],
            iteration=saved["iteration"],
            **{name: record._make(saved[field] for field in record._fields) for name, record in records.items()},
        )

    def tuned(self, **values: Any) -> "Cohort":
        """With these fields of `Tuning` set, each to one number or to one a data set."""
        changes = {name: np.full_like(getattr(self.tuning, name), value) for name, value in values.items()}
        return self._replace(tuning=self.tuning._replace(**changes))


def stack[Tree](trees: list[Tree]) -> Tree:
    """One record from like ones, with a new leading axis."""
    return jax.tree.map(lambda *arrays: np.stack(arrays) if len(arrays) > 1 else arrays[0][None], *trees)


def take[Tree](tree: Tree, chosen: np.ndarray) -> Tree:
    """The data sets that the mask `chosen` picks."""
    return tree if chosen.all() else jax.tree.map(lambda array: array[chosen], tree)


def put[Tree](tree: Tree, chosen: np.ndarray, part: Tree) -> Tree:
    """`tree`, with `part` in place of the chosen data sets."""

    def merge(array: np.ndarray, new: np.ndarray) -> np.ndarray:
        merged = array.copy()
        merged[chosen] = new
        return merged

    return part if chosen.all() else jax.tree.map(merge, tree, part)


def pool(by_chain: np.ndarray) -> np.ndarray:
    """(data set, chain, draw, ...) as (data set, row, ...)."""
    data_sets, chains, draws, *rest = by_chain.shape
    return by_chain.reshape(data_sets, chains * draws, *rest)
