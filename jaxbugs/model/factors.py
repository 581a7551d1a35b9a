"""Grouping factors: data entries whose labels pick among a quantity's values, and so name them in the output."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np

from jaxbugs.errors import InputError, element_label, join_label, listing, unknown_name
from jaxbugs.model.values import Data, is_text, levels_entry

Axis = tuple[Hashable, int]  # an array, by its name if it has one, and one of its axes


class Factor(TypedDict):
    levels: list[str]
    axes: dict[str, list[int]]  # that it indexes, by quantity


Factors = dict[str, Factor]


class Labeller(NamedTuple):
    """Names elements by a factor's labels where one indexes their axis, and otherwise by numbers."""

    factors: Factors
    first: int

    def levels(self, name: str, axis: int) -> list[str]:
        """Of the factor that indexes this axis, if one does."""
        return next((f["levels"] for f in self.factors.values() if axis in f["axes"].get(name, ())), [])

    def along(self, name: str, axis: int, places: Iterable[int]) -> list[str]:
        levels = self.levels(name, axis)
        return [levels[place] if place < len(levels) else str(place + self.first) for place in places]

    def one(self, name: str, index: Iterable[int]) -> str:
        return join_label(name, [self.along(name, axis, [place])[0] for axis, place in enumerate(index)])

    def each(self, name: str, shape: Iterable[int]) -> list[str]:
        axes = (self.along(name, axis, range(size)) for axis, size in enumerate(shape))
        return [join_label(name, cell) for cell in itertools.product(*axes)]


class Codes(np.ndarray):
    """A factor's codes. Compared with a label, a plain array would silently be unequal throughout."""

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, str):
            raise InputError(
                f'In a model, a factor holds codes and not labels. For the rows that are "{other}", write '
                f'jnp.asarray(data.levels(name) == "{other}")[data[name]], or add a column of 0 and 1 to the data.'
            )
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)


def _as_labels(cells: np.ndarray) -> np.ndarray:
    return cells if is_text(cells) else np.strings.replace(np.strings.mod("%.15g", cells), "nan", "")


def levels_of(cells: np.ndarray) -> np.ndarray:
    labels = _as_labels(np.unique(cells))
    return labels[labels != ""]


def look_alikes(name: str, labels: Iterable[object]) -> list[str]:
    """A warning, if two labels are probably one that was typed in two ways."""
    first: dict[str, str] = {}
    for label in map(str, labels):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if first.setdefault(plain, label) != label:
            return [f"{name!r} has both {first[plain]!r} and {label!r}, which count as different groups."]
    return []


def encode(name: str, cells: np.ndarray, levels: Iterable[str], first: int) -> np.ndarray:
    """Places among the levels, counted from `first`. In BUGS, which counts from 1, a missing label is NA."""
    distinct, inverse = np.unique(cells, return_inverse=True)
    places: dict[str, float] = {level: place for place, level in enumerate(levels, first)}
    for label in (labels := _as_labels(distinct).tolist()):
        if label == "" and not first:
            cell = np.argwhere(_as_labels(cells) == "")[0]
            raise InputError(f"{element_label(name, cell)} is missing, but every row needs a group. Drop that row.")
        if label and label not in places:
            raise unknown_name(f"level of {name!r} in the fitted data named", label, places)
    return np.array([places.get(label, np.nan) for label in labels])[inverse].reshape(cells.shape)


def with_codes(data: Data, names: Iterable[str], first: int = 0) -> Data:
    """With each of these entries as codes, and its levels beside it."""
    coded = dict(data)
    for name in names:
        levels = coded[levels_entry(name)] = levels_of(data[name])
        coded[name] = encode(name, data[name], levels, first)
    return coded


def name_axes(
    indexed: Mapping[str, Iterable[Axis]], links: Iterable[tuple[Axis, Axis]], coded: Data, given: Collection[Hashable]
) -> Factors:
    """Spread each factor from the axes that it indexes along the `links` between axes that run in step.

    The arrays that are `given` are data, in whose order the labels have no say.
    """
    neighbours = defaultdict(set)
    for one, two in links:
        neighbours[one].add(two)
        neighbours[two].add(one)
    factors: Factors = {}
    owners: dict[Axis, str] = {}
    for name, axes in indexed.items():
        factors[name] = {"levels": coded[levels_entry(name)].tolist(), "axes": {}}
        reached, waiting = set(), list(axes)
        while waiting:
            reached.add(axis := waiting.pop())
            waiting += neighbours[axis] - reached
        for axis in sorted(reached, key=repr):
            if axis[0] in given:
                raise InputError(
                    f"The labels in {name!r} pick among the values of {axis[0]}, but nothing says which value goes "
                    f"with which label. Give it a value for each row instead, or give {name!r} as numbers."
                )
            if odd := set(factors[other := owners.setdefault(axis, name)]["levels"]) ^ set(factors[name]["levels"]):
                raise InputError(
                    f"{other!r} and {name!r} pick among the same values, but only one of them has the label "
                    f"{listing(sorted(odd), 3)}. Number them alike beforehand."
                )
            if isinstance(axis[0], str):
                factors[name]["axes"].setdefault(axis[0], []).append(axis[1])
    return factors
