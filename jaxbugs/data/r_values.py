"""Numbers as R and BUGS write them."""

import re
from typing import Any

import numpy as np

from jaxbugs.model.values import as_array

MAX_VALUES = 20_000_000  # that a few characters may stand for, as in 1:n
NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?L?|[-+]?Inf\b|NA_(?:real|integer)_|NA\b(?![.\w])|NaN\b"


def parse_numbers(text: str) -> np.ndarray:
    return np.array(re.sub(r"NA\w*", "nan", text).replace("L", "").replace(",", " ").split(), float)


def tidy(name: str, value: Any) -> np.ndarray:
    """R has no scalars, and writes whole numbers like any others."""
    array = as_array(name, value)
    if array.dtype == float and np.all((array == np.round(array)) & (abs(array) < 2**53)):
        array = array.astype(np.int64)
    return array.reshape(()) if array.shape == (1,) else array
