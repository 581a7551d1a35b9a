"""The distributions of the BUGS language, one node at a time, from SciPy or from their formulas.

A density is zero where the parameters are invalid.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from oracles.functions import Numbers, flat

_LARGEST_COUNT = 30  # of an enumeration that has no end of its own


class Limits(NamedTuple):
    """Both ends are included."""

    lower: float = -math.inf
    upper: float = math.inf


class Scalar(NamedTuple):
    """A distribution of one number."""

    scipy: Any
    translate: Callable[..., tuple[float, ...]]  # from BUGS's parameters to SciPy's
    formula: Callable[..., float] | None = None  # of the log density, for the commonest ones, since SciPy is slow

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.scipy, stats.rv_discrete)

    def log_density(self, x: float, *parameters: float) -> float:
        if self.formula:
            return self.formula(x, *parameters)
        method = self.scipy.logpmf if self.is_discrete else self.scipy.logpdf
        return method(x, *self.translate(*np.array(parameters)))

    def _ends(self, limits: Limits) -> list[float]:
        """The limits, with the lower one left out."""
        return [np.ceil(limits.lower) - 1 if self.is_discrete else limits.lower, limits.upper]

    def _shares(self, limits: Limits, parameters: list[float]) -> tuple[np.ndarray, bool]:
        """The probabilities beyond each limit, in whichever tail keeps them precise, and whether that is the upper."""
        arguments = self.translate(*np.array(parameters))
        ends = self._ends(limits)
        below = self.scipy.cdf(ends, *arguments)
        if below[0] > 0.5:
            return self.scipy.sf(ends[::-1], *arguments), True
        return below, False

    def log_mass(self, limits: Limits, *parameters: float) -> float:
        arguments = self.translate(*np.array(parameters))
        ends = self._ends(limits)
        smaller, larger = self.scipy.logcdf(ends, *arguments)
        if smaller > np.log(0.5):
            larger, smaller = self.scipy.logsf(ends, *arguments)
        return larger + np.log1p(-np.exp(smaller - larger))

    def quantile(self, share: Numbers, limits: Limits, *parameters: float) -> Numbers:
        arguments = self.translate(*np.array(parameters))
        if limits == Limits():
            return self.scipy.ppf(share, *arguments)
        (first, last), is_upper = self._shares(limits, list(parameters))
        if is_upper:
            return self.scipy.isf(last - share * (last - first), *arguments)
        return self.scipy.ppf(first + share * (last - first), *arguments)

    def draw(self, random: np.random.Generator, limits: Limits, *parameters: float) -> float:
        return self.quantile(random.random(), limits, *parameters)

    def values(self, limits: Limits, *parameters: float) -> range:
        """Those that a discrete node can take."""
        first, last = self.scipy.support(*self.translate(*np.array(parameters)))
        if math.isnan(first):
            return range(0)
        return range(math.ceil(max(first, limits.lower)), math.floor(min(last, limits.upper, _LARGEST_COUNT)) + 1)


class Other(NamedTuple):
    """A distribution with arrays for its parameters or its value. It cannot be truncated."""

    log_density: Callable[..., float]
    sample: Callable[..., Numbers]
    support: Callable[..., range] | None = None
    is_discrete: bool = False

    def draw(self, random: np.random.Generator, limits: Limits, *parameters: Numbers) -> Numbers:
        return self.sample(random, *parameters)

    def values(self, limits: Limits, *parameters: Numbers) -> range:
        assert self.support, "only a node of one number can be enumerated"
        return self.support(*parameters)


def _normal(x: float, mean: float, precision: float) -> float:
    if not precision > 0:
        return -math.inf
    return (math.log(precision / (2 * math.pi)) - precision * (x - mean) * (x - mean)) / 2


def _uniform(x: float, lower: float, upper: float) -> float:
    return -math.log(upper - lower) if lower <= x <= upper and lower < upper else -math.inf


def _poisson(x: float, rate: float) -> float:
    if x < 0 or not rate >= 0:
        return -math.inf
    return special.xlogy(x, rate) - rate - math.lgamma(x + 1)


def _binomial(x: float, p: float, size: float = 1.0) -> float:
    if not (0 <= p <= 1 and 0 <= x <= size) or x % 1 or size % 1:
        return -math.inf
    ways = math.lgamma(size + 1) - math.lgamma(x + 1) - math.lgamma(size - x + 1)
    return ways + special.xlogy(x, p) + special.xlog1py(size - x, -p)


def _normalised(weights: Numbers) -> np.ndarray:
    weights = flat(weights)
    return weights / weights.sum() if weights.min() >= 0 else weights * np.nan


def _categorical(x: float, weights: Numbers) -> float:
    return np.log(_normalised(weights)[int(x) - 1]) if 1 <= x <= np.size(weights) else -math.inf


def _multinomial(x: Numbers, weights: Numbers, size: float) -> float:
    counts = flat(x)
    if counts.sum() != size or counts.min() < 0:
        return -math.inf
    return math.lgamma(size + 1) + np.sum(special.xlogy(counts, _normalised(weights)) - special.gammaln(counts + 1))


def _dirichlet(x: Numbers, weights: Numbers) -> float:
    """A component with no weight is 0."""
    shares, weights = flat(x), flat(weights)
    if shares.min() < 0 or weights.min() < 0 or shares[weights == 0].any():
        return -math.inf
    shares, weights = shares[weights > 0], weights[weights > 0]
    return math.lgamma(weights.sum()) + np.sum(special.xlogy(weights - 1, shares) - special.gammaln(weights))


def _draw_dirichlet(random: np.random.Generator, weights: Numbers) -> np.ndarray:
    return _normalised(random.gamma(weights))


def _inverse(matrix: Numbers) -> np.ndarray:
    return np.linalg.inv(np.atleast_2d(matrix))


def _from_scipy(build: Callable[..., Any]) -> Other:
    def log_density(x: Numbers, *parameters: Numbers) -> float:
        try:
            return build(*parameters).logpdf(x)
        except (ValueError, np.linalg.LinAlgError):  # a matrix is not positive definite
            return -math.inf

    return Other(log_density, lambda random, *parameters: build(*parameters).rvs(random_state=random))


def _observable(function: Callable[..., Numbers]) -> Other:
    """A function whose value may be observed."""

    def log_density(x: Numbers, *parameters: Numbers) -> float:
        return 0.0 if np.allclose(x, function(*parameters), rtol=0, atol=1e-8) else -math.inf

    def support(*parameters: Numbers) -> range:
        value = int(function(*parameters))
        return range(value, value + 1)

    return Other(log_density, lambda random, *parameters: function(*parameters), support, is_discrete=True)


def _car_normal(x: np.ndarray, neighbours: Numbers, weights: Numbers, counts: Numbers, precision: float) -> float:
    """Up to a constant, for a map that is connected but for areas with no neighbours."""
    areas = np.repeat(np.arange(len(counts)), counts.astype(int))
    squares = np.sum(weights * (x[areas] - x[neighbours.astype(int) - 1]) ** 2) / 2  # each pair is listed twice
    return ((np.count_nonzero(counts) - 1) * np.log(precision) - precision * squares) / 2


def _draw_car_normal(random: np.random.Generator, *parameters: Numbers) -> np.ndarray:
    """It is improper, so this is merely a point of its support."""
    has_neighbours = parameters[2] > 0
    effects = random.normal(0, 0.3, len(has_neighbours))
    return np.where(has_neighbours, effects - effects[has_neighbours].mean(), 0.0)


FAMILIES: dict[str, Scalar | Other] = {
    "dnorm": Scalar(stats.norm, lambda mean, precision: (mean, precision**-0.5), _normal),
    "dt": Scalar(stats.t, lambda mean, precision, freedom: (freedom, mean, precision**-0.5)),
    "ddexp": Scalar(stats.laplace, lambda mean, rate: (mean, 1 / rate)),
    "dlogis": Scalar(stats.logistic, lambda mean, rate: (mean, 1 / rate)),
    "dunif": Scalar(stats.uniform, lambda lower, upper: (lower, upper - lower), _uniform),
    "dbeta": Scalar(stats.beta, lambda first, second: (first, second)),
    "dlnorm": Scalar(stats.lognorm, lambda mean, precision: (precision**-0.5, 0, np.exp(mean))),
    "dgamma": Scalar(stats.gamma, lambda shape, rate: (shape, 0, 1 / rate)),
    "dexp": Scalar(stats.expon, lambda rate: (0, 1 / rate)),
    "dchisqr": Scalar(stats.chi2, lambda freedom: (freedom,)),
    "dweib": Scalar(stats.weibull_min, lambda shape, rate: (shape, 0, rate ** (-1 / shape))),
    "dpar": Scalar(stats.pareto, lambda shape, least: (shape, 0, least)),
    "dbern": Scalar(stats.bernoulli, lambda p: (p,), _binomial),
    "dbin": Scalar(stats.binom, lambda p, size: (size, p), _binomial),
    "dpois": Scalar(stats.poisson, lambda rate: (rate,), _poisson),
    "dbetabin": Scalar(stats.betabinom, lambda a, b, size: (size, a, b)),
    "dnegbin": Scalar(stats.nbinom, lambda p, size: (size or 1e-300, p)),  # a size of 0 gives 0, as in JAGS
    "dhyper": Scalar(stats.nchypergeom_fisher, lambda marked, rest, drawn, odds: (marked + rest, marked, drawn, odds)),
    "dflat": Other(lambda x: 0.0, lambda random: random.random()),
    "dcat": Other(
        _categorical,
        lambda random, weights: random.choice(np.size(weights), p=_normalised(weights)) + 1,
        lambda weights: range(1, np.size(weights) + 1),
        is_discrete=True,
    ),
    "dmulti": Other(
        _multinomial,
        lambda random, weights, size: random.multinomial(int(size), _normalised(weights)),
        is_discrete=True,
    ),
    "ddirch": Other(_dirichlet, _draw_dirichlet),
    "dmnorm": _from_scipy(lambda mean, precision: stats.multivariate_normal(mean, _inverse(precision))),
    "dmnorm.vcov": _from_scipy(stats.multivariate_normal),
    "dmt": _from_scipy(lambda mean, precision, freedom: stats.multivariate_t(mean, _inverse(precision), freedom)),
    "dwish": _from_scipy(lambda rate, freedom: stats.wishart(freedom, _inverse(rate))),
    "car.normal": Other(_car_normal, _draw_car_normal),
    "dinterval": _observable(lambda x, cuts: np.sum(x > flat(cuts))),
    "dsum": _observable(lambda *terms: sum(terms)),
}
FAMILIES |= {"dbinom": FAMILIES["dbin"], "ddirich": FAMILIES["ddirch"], "dweibull": FAMILIES["dweib"]}
