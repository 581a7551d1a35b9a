"""What follows from ratios of maximised likelihoods: tests, profiles and an approximate Bayes factor."""

from dataclasses import dataclass, field

import jax
import numpy as np
from scipy import interpolate, special

from jaxbugs.checks.estimates import MaximumLikelihood
from jaxbugs.checks.optimum import maximiser
from jaxbugs.checks.posterior import require_same_data
from jaxbugs.errors import InputError, require_probability, unknown_name
from jaxbugs.model import density
from jaxbugs.model.graph import PARAMETERS
from jaxbugs.model.model import Values
from jaxbugs.model.supports import Interval, Support
from jaxbugs.model.walker import Dependence

_MOST_STEPS = 60  # to each side
_ROOT_STEP = 0.25  # in the root of the deviance


@dataclass(frozen=True)
class LikelihoodRatio:
    statistic: float  # the difference in deviance
    df: int
    p_value: float


@dataclass(frozen=True)
class Profile:
    label: str
    lower: float  # an end that the deviance never reaches is NaN
    upper: float
    values: np.ndarray = field(repr=False)
    log_likelihood: np.ndarray = field(repr=False)  # maximised over all other parameters


def _require_estimates(*estimates: MaximumLikelihood) -> None:
    if not all(isinstance(estimate, MaximumLikelihood) for estimate in estimates):
        raise InputError("This needs the results of checks.maximum_likelihood.")
    require_same_data(dict(zip(("the first", "the second"), (estimate.point for estimate in estimates), strict=False)))


def likelihood_ratio(simple: MaximumLikelihood, full: MaximumLikelihood) -> LikelihoodRatio:
    """The chi-squared test of `simple`, which must be a special case of `full`."""
    _require_estimates(simple, full)
    statistic, df = simple.deviance - full.deviance, full.unknowns - simple.unknowns
    if df < 1:
        raise InputError(
            f"The simpler model comes first, but these have {simple.unknowns} and {full.unknowns} unknowns."
        )
    if statistic < -1e-6:
        raise InputError(
            "The simpler model fits better, so it is not a special case of the other. Compare them by AIC."
        )
    return LikelihoodRatio(statistic, df, float(special.chdtrc(df, max(statistic, 0))))


def bayes_factor(first: MaximumLikelihood, second: MaximumLikelihood) -> float:
    """The BIC approximation to the Bayes factor in favour of `first`."""
    _require_estimates(first, second)
    with np.errstate(over="ignore"):
        return float(np.exp((second.bic - first.bic) / 2))


def _has_moving_bounds(estimate: MaximumLikelihood, name: str) -> bool:
    """Whether any parameter flows into the bounds of this one. If not, to hold its coordinate is to hold its value."""
    structure = estimate.point.structure
    data = structure.view(estimate.point.bound.arrays)

    def bounds(p: Values) -> tuple[jax.Array | None, ...]:
        support = structure.model.declare(name, p, data).support
        return (support.lower, support.upper) if isinstance(support, Interval) else ()

    jaxpr = jax.make_jaxpr(bounds)(estimate.values)
    return any(Dependence().run(jaxpr, [frozenset([PARAMETERS])] * len(jaxpr.invars)))


def profile(estimate: MaximumLikelihood, label: str, *, probability: float = 0.95) -> Profile:
    """The profile likelihood of one element, such as "beta[1]", and its confidence interval."""
    _require_estimates(estimate)
    bound, structure = estimate.point.bound, estimate.point.structure
    cells = [(name, cell) for name, value in estimate.values.items() for cell in range(value.size)]
    elements = dict(zip(estimate.summary().index, cells, strict=True))
    if label not in elements:
        raise unknown_name("element", label, elements)
    name, cell = elements[label]
    support = structure.model.declare(name, estimate.values, structure.view(bound.arrays)).support
    if type(support) not in (Support, Interval):
        raise InputError(f"{label} is part of {support.description}, and cannot be held on its own.")
    if _has_moving_bounds(estimate, name):
        raise InputError(f"The bounds of {label} depend on other parameters, so it cannot be held.")
    search, held = maximiser(structure, density.log_likelihood, ()), structure.blocks[name].span.start + cell
    limit = special.ndtri((1 + require_probability("probability", probability)) / 2)

    def value_at(position: np.ndarray) -> float:
        return float(np.ravel(search.values(position, bound.arrays)[name])[cell])

    points, ends = [(value_at(estimate.position), estimate.objective)], []
    for direction in (-1, 1):
        position, step, roots, values = (
            estimate.position,
            1e-3 * max(abs(estimate.position[held]), 1e-3),
            [0.0],
            [points[0][0]],
        )
        for _ in range(_MOST_STEPS):
            start = position + direction * step * (np.arange(structure.size) == held)
            optimum = search(bound, start, held)
            root = np.sqrt(max(2 * (estimate.objective - optimum.height), 0))
            gain = max(root - roots[-1], 0)
            step *= np.clip(_ROOT_STEP / (gain + 1e-12), 0.1, 4)
            if gain > 3 * _ROOT_STEP:
                continue
            position = optimum.position
            points.append((value_at(position), optimum.height))
            if gain > 0:
                roots.append(root)
                values.append(value_at(position))
            if root > limit + 0.5:
                break
        ends.append(float(interpolate.pchip_interpolate(roots, values, limit)) if roots[-1] > limit else np.nan)
    rising = not (isinstance(support, Interval) and support.lower is None and support.upper is not None)
    grid, heights = np.array(sorted(points)).T
    return Profile(label, ends[not rising], ends[rising], grid, heights)
