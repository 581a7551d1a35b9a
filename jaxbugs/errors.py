"""The errors and warnings that users see, and the labels that name array elements in them."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class InputError(ValueError):
    """The model, the data or an option cannot be used. The message names the cause."""


class SaveError(OSError):
    """A fit was made, but could not be written. It is kept as this error's `fit`."""

    fit: Any


class ConvergenceWarning(UserWarning):
    """A fit finished, but its results are not to be trusted."""


class DataWarning(UserWarning):
    """The data are used as they are, but may not be what the model expects."""


class ReliabilityWarning(UserWarning):
    """A check was computed, but its value is doubtful."""


class SpeedWarning(UserWarning):
    """The results are right, but took longer than they need have."""


def element_label(name: str, index: Sequence[Any], first: int = 0) -> str:
    """`theta[0,2]`, counting from `first`; or the bare name for a scalar."""
    return join_label(name, [str(place + first) for place in index])


def join_label(name: str, places: Sequence[str]) -> str:
    return f"{name}[{','.join(places)}]" if places else name


def first_offender(name: str, values: Any, offends: Any, first: int = 0) -> str:
    """`y[3] is -1 (and 2 more)`, for the first true cell of `offends`."""
    cells = np.argwhere(offends)
    index = tuple(cells[0])
    values = np.asarray(values)
    value = values[index] if values.ndim > len(index) else np.broadcast_to(values, np.shape(offends))[index]
    shown = f"{float(value):.10g}" if np.ndim(value) == 0 else np.array2string(value, threshold=8, separator=", ")
    more = f" (and {len(cells) - 1} more)" if len(cells) > 1 else ""
    return f"{element_label(name, index, first)} is {shown}{more}"


def listing(names: Iterable[object], limit: int = 10) -> str:
    """Names joined by commas, cut short when there are many."""
    names = [f"{name!s:.100}" for name in names]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more if names else "none"


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = [str(item) for item in known]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"There is no {kind} {name!r:.100}.{hint} Available: {listing(names, 20)}.")


def require_count(name: str, value: Any, least: int) -> int:
    """`value` as an int, provided that it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_probability(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return value
