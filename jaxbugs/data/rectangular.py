"""The tables of OpenBUGS and WinBUGS, headed like `x[] y[,1]`."""

import math
import re

import numpy as np

from jaxbugs.data.r_values import MAX_VALUES, NUMBER, parse_numbers, tidy
from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.values import Data

HEADER = re.compile(r"([A-Za-z][\w.]*)\[\s*((?:,\s*\d{1,12}\s*)*)\]")


def read_rectangular(path: PathLike, text: str) -> Data:
    columns, start = [], 0
    while column := HEADER.match(
        text, start + len(text[start : start + 1000]) - len(text[start : start + 1000].lstrip())
    ):
        columns.append((column[1], tuple(int(index) - 1 for index in re.findall(r"\d+", column[2]))))
        start = column.end()
    words = text[start:].split()
    words = words[:-1] if words[-1:] == ["END"] else words
    if wrong := next((word for word in words if not re.fullmatch(NUMBER, word)), None):
        raise InputError(f"{path} has {wrong[:20]!r} among its numbers.")
    rows = [line.split() for line in text[start:].splitlines() if line.split() not in ([], ["END"])]
    if not words or len(words) % len(columns) or len(set(columns)) < len(columns):
        odd = next((" ".join(row) for row in rows if len(row) != len(columns)), "")
        raise InputError(f"{path} needs {len(columns)} values a row, under names that differ. {odd[:60]}")
    table, data = parse_numbers(" ".join(words)).reshape(-1, len(columns)), {}
    for name in dict(columns):
        indices = [index for own, index in columns if own == name]
        shape = np.max(indices, 0).astype(int) + 1 if len(set(map(len, indices))) == 1 else None
        if shape is None or np.min(indices, initial=0) < 0 or len(table) * math.prod(shape.tolist()) > MAX_VALUES:
            raise InputError(f"The columns of {name!r} in {path} do not make an array.")
        array = np.full((len(table), *shape), np.nan)
        for place, (own, index) in enumerate(columns):
            if own == name:
                array[:, *index] = table[:, place]
        data[name] = tidy(name, array)
    return data
