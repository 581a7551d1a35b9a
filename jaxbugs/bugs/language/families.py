"""The registry of distributions. A pass asks a family's entry what it needs to know, and never tests its name."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbugs import dist
from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.language import distributions, neighbours
from jaxbugs.bugs.language.syntax import Statement
from jaxbugs.model.distributions import rare
from jaxbugs.model.distributions.base import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    VECTOR,
    WEIGHTS,
    Distribution,
    Domain,
)
from jaxbugs.model.distributions.multivariate import MATRIX
from jaxbugs.model.special import namespace
from jaxbugs.model.supports import Covariance, Simplex, Support, Vectors

type Bound = float | str | None  # a number, the name of an argument, or none
type Known = Mapping[str, np.ndarray | None]  # each argument's value, where the data give it


class Link(NamedTuple):
    """An argument that `build` also takes on another scale, as `linked=`, which is faster and more precise."""

    argument: str
    scale: str  # "log" or "logit"


class Trick(NamedTuple):
    """Dummy data through which a model adds a log-likelihood of its own."""

    name: str
    dummy: float
    log_likelihood: Callable[[AnyArray], AnyArray]  # of the family's one argument
    limit: str  # that the argument has as a parameter of the family, but not as a likelihood
    is_beyond_limit: Callable[[AnyArray], AnyArray]
    # From the function that gives the argument, and whether each of its operands is one known number.
    is_its_form: Callable[[str | None, tuple[bool, ...]], bool]


class Observable(enum.Enum):
    """A function that may stand after ~, and what observing it says of its first argument."""

    INTERVAL = enum.auto()
    ROUNDING = enum.auto()
    SUM = enum.auto()


@dataclass(frozen=True)
class Family:
    """Most families need only the first three fields, and `lower`, `upper` and `is_discrete`."""

    name: str
    build: Callable[..., Distribution]  # from the arguments in BUGS's order, as arrays that broadcast
    arguments: Mapping[str, Domain]
    lower: Bound = None
    upper: Bound = None  # a vector stands for its length
    is_discrete: bool = False
    support: type[Support] = Support  # of a multivariate family
    aliases: tuple[str, ...] = ()
    dialect: str | None = None  # if only one has it
    link: Link | None = None

    is_categorical: bool = False  # its values are few, and are labels rather than counts
    trials: str | None = None  # the argument that its count cannot exceed, or that its counts add up to
    thins: bool = False  # it keeps each of its trials independently, with one probability
    survives_thinning: bool = False  # a thinned count is of its family: it is a Poisson or negative binomial
    weights: str | None = None  # an argument that zeros may lengthen, so that its slice may vary with the loop
    takes_fractions: bool = False
    is_proper: bool = True
    trick: Trick | None = None
    is_log_likelihood: bool = False  # its one argument is its log density
    observable: Observable | None = None

    shaped_like: str | None = None  # the argument that gives its shape, where the arguments differ in length
    # From the arguments that the data give:
    components: Callable[[Known], np.ndarray | None] | None = None  # which ones it describes; the others are 0
    constants: Callable[[Known], Mapping[str, np.ndarray]] | None = None  # that replace or follow its arguments

    @property
    def rank(self) -> int:
        """The number of axes of one value."""
        return self.support.event_ndim

    @property
    def allows_gaps(self) -> bool:
        """Whether a node may be partly observed: any component can then be sampled by itself."""
        return self.support is Vectors and not self.is_discrete

    @property
    def is_density(self) -> bool:
        return self.is_proper and not self.observable and not self.is_log_likelihood

    def place_of(self, argument: str) -> int:
        return list(self.arguments).index(argument)


def _sd(precision: AnyArray) -> AnyArray:
    return 1 / namespace(precision).sqrt(precision)


def _normal(mu: AnyArray, tau: AnyArray, linked: AnyArray | None = None) -> Distribution:
    return dist.Normal(mu, _sd(tau) if linked is None else jnp.exp(-0.5 * linked))


def _weibull(shape: AnyArray, rate: AnyArray) -> Distribution:
    # With a shape such as 1 / 2, the power alone would hide a negative rate.
    return dist.Weibull(shape, namespace(rate).sign(rate) * abs(rate) ** (-1 / shape))


def _negative_binomial(p: AnyArray, size: AnyArray) -> Distribution:
    least = namespace(size).where(size == 0, 1e-300, size)  # a size of 0 puts all the mass on 0
    return dist.NegativeBinomial(size * (1 - p) / p, least)


def _hypergeometric_counts(known: Known) -> dict[str, np.ndarray]:
    if known["m1"] is None:
        raise distributions.Misfit("dhyper needs the number drawn to be known from the data.")
    return {"counts": np.arange(np.nanmax(known["m1"]) + 1)}


def _positive_weights(known: Known) -> np.ndarray | None:
    weights = known["alpha"]
    return None if weights is None or weights.all() else weights != 0


def _without_zero_weights(known: Known) -> dict[str, np.ndarray]:
    is_kept = _positive_weights(known)
    if is_kept is None or known["alpha"] is None:
        return {}
    # A piece's instances all have their zeros in the same places.
    return {"alpha": known["alpha"][..., is_kept.reshape(-1, is_kept.shape[-1])[0]]}


_LOCATION = {"mu": REAL, "tau": POSITIVE}
_SUCCESS = Domain("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
_ZEROS_TRICK = Trick(
    name="zeros trick",
    dummy=0.0,
    log_likelihood=lambda rate: -rate,
    limit="a rate below 0",
    is_beyond_limit=lambda rate: rate < 0,
    is_its_form=lambda function, is_number: function == "neg" or (function in ("+", "-") and any(is_number)),
)
_ONES_TRICK = Trick(
    name="ones trick",
    dummy=1.0,
    log_likelihood=distributions.log_weight,
    limit="a probability above 1",
    is_beyond_limit=lambda p: p > 1,
    is_its_form=lambda function, is_number: function == "exp" or (function == "/" and is_number[1]),
)

_ENTRIES = (
    # On the real line.
    Family("dnorm", _normal, _LOCATION, link=Link("tau", "log")),
    Family("dt", lambda mu, tau, k: dist.StudentT(k, mu, _sd(tau)), _LOCATION | {"k": POSITIVE}),
    Family("dnt", lambda mu, tau, k: rare.NoncentralT(mu, _sd(tau), k), _LOCATION | {"k": POSITIVE}),
    Family("ddexp", lambda mu, tau: dist.Laplace(mu, 1 / tau), _LOCATION),
    Family("dlogis", lambda mu, tau: dist.Logistic(mu, 1 / tau), _LOCATION),
    Family("dflat", dist.Flat, {}, is_proper=False, dialect="openbugs"),
    # On an interval or a half-line.
    Family("dunif", dist.Uniform, {"a": REAL, "b": REAL}, lower="a", upper="b"),
    Family("dbeta", dist.Beta, {"a": POSITIVE, "b": POSITIVE}, lower=0, upper=1),
    Family("dlnorm", lambda mu, tau: dist.LogNormal(mu, _sd(tau)), _LOCATION, lower=0),
    Family("dgamma", dist.Gamma, {"r": POSITIVE, "lambda": POSITIVE}, lower=0),
    Family("dexp", dist.Exponential, {"lambda": POSITIVE}, lower=0),
    Family("dchisqr", dist.ChiSquared, {"k": POSITIVE}, lower=0, aliases=("dchisq",)),
    Family("dnchisqr", rare.NoncentralChiSquared, {"k": POSITIVE, "delta": NON_NEGATIVE}, lower=0),
    Family("df", rare.F, {"n": POSITIVE, "m": POSITIVE}, lower=0),
    Family(
        "dgen.gamma",
        rare.GeneralisedGamma,
        {"r": POSITIVE, "lambda": POSITIVE, "b": POSITIVE},
        lower=0,
        aliases=("dggamma",),
    ),
    Family("dscaled.gamma", rare.ScaledGamma, {"s": POSITIVE, "df": POSITIVE}, lower=0, dialect="jags"),
    Family("dweib", _weibull, {"v": POSITIVE, "lambda": POSITIVE}, lower=0, aliases=("dweibull",)),
    Family("dpar", dist.Pareto, {"alpha": POSITIVE, "c": POSITIVE}, lower="c"),
    # Categories and counts.
    Family(
        "dbern",
        lambda p, linked=None: dist.Bernoulli(p, logits=linked),
        {"p": PROBABILITY},
        lower=0,
        upper=1,
        is_discrete=True,
        is_categorical=True,
        link=Link("p", "logit"),
        trick=_ONES_TRICK,
    ),
    Family(
        "dcat",
        distributions.CategoricalFromOne,
        {"pi": WEIGHTS},
        lower=1,
        upper="pi",
        is_discrete=True,
        is_categorical=True,
        weights="pi",
    ),
    Family(
        "dbin",
        lambda p, n, linked=None: dist.Binomial(n, p, logits=linked),
        {"p": PROBABILITY, "n": COUNT},
        lower=0,
        upper="n",
        is_discrete=True,
        aliases=("dbinom",),
        thins=True,
        link=Link("p", "logit"),
        trials="n",
    ),
    Family(
        "dbetabin",
        lambda a, b, n: dist.BetaBinomial(n, a, b),
        {"a": POSITIVE, "b": POSITIVE, "n": COUNT},
        lower=0,
        upper="n",
        is_discrete=True,
        trials="n",
    ),
    Family(
        "dpois",
        lambda rate, linked=None: dist.Poisson(rate, log_rate=linked),
        {"lambda": NON_NEGATIVE},
        lower=0,
        is_discrete=True,
        link=Link("lambda", "log"),
        takes_fractions=True,
        trick=_ZEROS_TRICK,
        survives_thinning=True,
    ),
    Family(
        "dnegbin",
        _negative_binomial,
        {"p": _SUCCESS, "r": NON_NEGATIVE},
        lower=0,
        is_discrete=True,
        aliases=("dnbinom",),
        survives_thinning=True,
    ),
    Family(
        "dhyper",
        rare.Hypergeometric,
        {"n1": COUNT, "n2": COUNT, "m1": COUNT, "psi": POSITIVE},
        lower=0,
        upper="m1",
        is_discrete=True,
        constants=_hypergeometric_counts,
    ),
    # Vectors and matrices.
    Family(
        "dmulti",
        lambda pi, n: dist.Multinomial(n, pi),
        {"pi": WEIGHTS, "n": COUNT},
        lower=0,
        upper="n",
        is_discrete=True,
        support=Vectors,
        trials="n",
        weights="pi",
    ),
    Family(
        "dsample",
        rare.Subset,
        {"pi": WEIGHTS, "n": COUNT},
        lower=0,
        upper=1,
        is_discrete=True,
        support=Vectors,
        trials="n",
        weights="pi",
    ),
    Family(
        "ddirch",
        dist.Dirichlet,
        {"alpha": WEIGHTS},
        support=Simplex,
        aliases=("ddirich",),
        components=_positive_weights,
        constants=_without_zero_weights,
    ),
    Family(
        "dmnorm",
        lambda mu, omega: dist.MultivariateNormal(mu, precision=omega),
        {"mu": VECTOR, "Omega": MATRIX},
        support=Vectors,
    ),
    Family("dmnorm.vcov", dist.MultivariateNormal, {"mu": VECTOR, "Sigma": MATRIX}, support=Vectors, dialect="jags"),
    Family(
        "dmt",
        lambda mu, omega, k: dist.MultivariateT(k, mu, precision=omega),
        {"mu": VECTOR, "Omega": MATRIX, "k": POSITIVE},
        support=Vectors,
    ),
    Family(
        "dwish",
        lambda r, k: dist.Wishart(k, namespace(r).linalg.inv(r)),
        {"R": MATRIX, "k": POSITIVE},
        support=Covariance,
    ),
    Family(
        "car.normal",
        neighbours.intrinsic_car,
        {"adj": VECTOR, "weights": VECTOR, "num": VECTOR, "tau": POSITIVE},
        support=distributions.SumsToZero,
        dialect="openbugs",
        is_proper=False,
        shaped_like="num",
        components=neighbours.has_neighbours,
        constants=neighbours.as_pairs,
    ),
    # What stands after ~ without being a density.
    Family("dloglik", distributions.Exact, {"loglik": REAL}, is_log_likelihood=True, dialect="openbugs"),
    Family("dinterval", distributions.Exact, {}, observable=Observable.INTERVAL, dialect="jags"),
    Family("dround", distributions.Exact, {}, observable=Observable.ROUNDING, dialect="jags"),
    Family("dsum", distributions.Exact, {}, observable=Observable.SUM, dialect="jags"),
    Family("sum", distributions.Exact, {}, observable=Observable.SUM),
)

FAMILIES = {spelling: family for family in _ENTRIES for spelling in (family.name, *family.aliases)}


def is_log_likelihood(statement: Statement) -> bool:
    """Whether it adds to the density even where its node is not observed."""
    family = FAMILIES.get(statement.distribution.function) if statement.distribution else None
    return family is not None and family.is_log_likelihood


def function_of(spelling: str) -> tuple[str, Family] | None:
    """For a function such as pnorm or logdensity.norm, its kind (d, p, q or logdensity) and its family."""
    if spelling.startswith("logdensity."):
        kind, _, stem = spelling.partition(".")
    else:
        kind, stem = spelling[0], spelling[1:]
    family = FAMILIES.get(f"d{stem}")
    if family is None or not family.is_density:
        return None
    if kind == "logdensity" or (kind in ("d", "p", "q") and not family.rank):
        return kind, family
    return None
