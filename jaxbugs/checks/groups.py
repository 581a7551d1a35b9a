"""What `by=` means: a group for each observed cell."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbugs.errors import InputError, first_offender, unknown_name
from jaxbugs.model.binding import BoundModel
from jaxbugs.model.values import as_array, is_text

type By = Any  # the name of a data entry, an array of labels, or an axis


class Groups(NamedTuple):
    labels: pd.Index
    codes: np.ndarray  # for the cells of all variables, flat: a place among the labels, or -1 for a missing cell

    def total(self, values: np.ndarray) -> np.ndarray:
        seen = self.codes >= 0
        return np.bincount(self.codes[seen], values[seen], len(self.labels))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / self.total(np.ones(len(values)))


def find_groups(by: By, present: Mapping[str, np.ndarray], bound: BoundModel) -> Groups:
    """`present` says which cells of each variable were observed. Without `by`, they form one group."""
    seen = np.concatenate([mask.ravel() for mask in present.values()])
    if not seen.any():
        raise InputError(f"Every value of {', '.join(present)} is missing, so there is nothing to check.")
    if by is None:
        return Groups(pd.Index(["all"]), seen.astype(int) - 1)
    data = bound.data
    first = bound.structure.model.traits.first_index
    if isinstance(by, str) and by not in data:
        raise unknown_name("data entry to group by named", by, data)
    source = data[by] if isinstance(by, str) else by
    title = by if isinstance(by, str) else "by"
    labels = np.concatenate([_cell_labels(title, source, name, mask, first)[mask] for name, mask in present.items()])
    distinct, places = np.unique(labels, return_inverse=True)
    codes = np.full(len(seen), -1)
    codes[seen] = places
    return Groups(pd.Index(distinct, name=by if isinstance(by, str) else None), codes)


def _cell_labels(title: str, source: Any, name: str, present: np.ndarray, first: int) -> np.ndarray:
    shape = present.shape
    if isinstance(source, int | np.integer):
        return np.indices(shape)[require_axis("by", source, name, shape)] + first
    labels = as_array(title, source)
    if labels.shape != shape:
        # A vector labels the one axis that has its length.
        axes = [axis for axis in range(len(shape)) if shape[axis : axis + labels.ndim] == labels.shape]
        if len(axes) == 1:
            labels = labels.reshape(labels.shape + (1,) * (len(shape) - axes[0] - labels.ndim))
        elif labels.ndim != len(shape) or any(
            own not in (1, size) for own, size in zip(labels.shape, shape, strict=True)
        ):
            raise InputError(
                f"The labels in {title!r} have shape {labels.shape}, which does not pick out one axis of {name!r} "
                f"{shape}. Give one label a cell, or a column of them for the rows."
            )
        labels = np.broadcast_to(labels, shape)
    if np.any(unlabelled := present & ((labels == "") if is_text(labels) else np.isnan(labels))):
        raise InputError(
            f"{first_offender(title, np.full(shape, np.nan), unlabelled, first)}, but every observation needs a group."
        )
    return labels


def require_axis(option: str, axis: Any, name: str, shape: tuple[int, ...]) -> int:
    if not isinstance(axis, int | np.integer) or not -len(shape) <= axis < len(shape):
        raise InputError(
            f"The {option} option is {axis!r}, which is not an axis of {name!r}. That has shape {shape}, and its "
            "first axis is 0."
        )
    return int(axis) % len(shape)


def labelled(values: np.ndarray, groups: Groups, by: By) -> Any:
    """One number or, where groups were asked for, a Series."""
    return values[0].item() if by is None else pd.Series(values, groups.labels)
