"""A slow interpreter that takes a BUGS model one node at a time, with SciPy's densities."""

import itertools
import math
import operator

import numpy as np
from scipy import special, stats

from jaxbugs.bugs.parsing import parse
from jaxbugs.bugs.syntax import Call, Number

FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "pow": operator.pow,
    "neg": operator.neg,
    ":": lambda first, last: np.arange(first, last + 1),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "tanh": np.tanh,
    "ilogit": special.expit,
    "step": lambda x: 1.0 * (x >= 0),
    "equals": lambda x, y: 1.0 * (x == y),
    "ifelse": np.where,
    "sum": np.sum,
    "prod": np.prod,
    "mean": np.mean,
    "max": lambda *values: max(map(np.max, values)),
    "inprod": lambda x, y: np.sum(x * y),
}
DENSITIES = {
    "dnorm": lambda x, mu, tau: 0.5 * (math.log(tau / (2 * math.pi)) - tau * (x - mu) ** 2),
    "dgamma": lambda x, shape, rate: stats.gamma.logpdf(x, shape, scale=1 / rate),
    "dunif": lambda x, a, b: -math.log(b - a) if a <= x <= b else -math.inf,
    "dpois": lambda x, rate: special.xlogy(x, rate) - rate - math.lgamma(x + 1),
    "dbern": lambda x, p: special.xlogy(x, p) + special.xlogy(1 - x, 1 - p),
    "dbin": lambda x, p, n: stats.binom.logpmf(x, n, p),
    "dcat": lambda x, p: special.xlogy(1, p[int(x) - 1] / np.sum(p)),
    "dmulti": lambda x, p, n: stats.multinomial.logpmf(x, n, p / np.sum(p)),
}


class Oracle:
    """`values` holds the data and every stochastic node, by name."""

    def __init__(self, text, values):
        self.cells, self.rules, self.shapes, self.stochastic = {}, {}, {}, []
        for name, value in values.items():
            self.shapes[name] = np.shape(value)
            self.cells |= {
                (name, index): cell for index, cell in np.ndenumerate(np.asarray(value, float)) if cell == cell
            }
        for statement in parse(text, "oracle").statements:
            for counters in self.turns(statement.loops, {}):
                if statement.distribution:
                    self.stochastic.append((statement, counters))
                    continue
                name = statement.target.name
                index = tuple(int(self.value(part, counters)) - 1 for part in statement.target.indices or ())
                self.rules[name, index] = statement.value, counters
                self.shapes[name] = tuple(np.maximum(self.shapes.get(name, 0), np.add(index, 1)).astype(int))

    def turns(self, loops, counters):
        if not loops:
            yield counters
            return
        for value in self.value(loops[0].values, counters):
            yield from self.turns(loops[1:], counters | {loops[0].counter: value})

    def cell(self, name, index):
        if (name, index) in self.rules:
            self.cells[name, index] = float(self.value(*self.rules.pop((name, index))))
        return self.cells[name, index]

    def value(self, part, counters):
        if isinstance(part, Number):
            return part.value
        if isinstance(part, Call):
            return FUNCTIONS[part.function](*(self.value(argument, counters) for argument in part.arguments))
        if part.name in counters:
            return counters[part.name]
        shape = self.shapes[part.name]
        axes = [
            np.arange(size) if index is None else np.asarray(self.value(index, counters), int) - 1
            for index, size in zip(part.indices or [None] * len(shape), shape, strict=True)
        ]
        cells = [self.cell(part.name, index) for index in itertools.product(*(axis.ravel().tolist() for axis in axes))]
        return np.reshape(cells, [axis.size for axis in axes if axis.ndim])[()]

    def log_density(self, names=None):
        """Of the nodes that have values."""
        total = 0.0
        for statement, counters in self.stochastic:
            try:
                value = self.value(statement.target, counters)
            except KeyError:
                continue
            if names is None or statement.target.name in names:
                arguments = (self.value(argument, counters) for argument in statement.distribution.arguments)
                total += DENSITIES[statement.distribution.function](value, *arguments)
        return total
