"""Distributions for priors and likelihoods. Spreads are standard deviations, never precisions."""

from jaxbugs.latent.distributions import HiddenMarkov, Mixture, NMixture, Occupancy, ZeroInflated
from jaxbugs.model.distributions.base import Distribution
from jaxbugs.model.distributions.bounded import (
    Beta,
    ChiSquared,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    Pareto,
    Uniform,
    Weibull,
)
from jaxbugs.model.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Categorical,
    Multinomial,
    NegativeBinomial,
    Poisson,
)
from jaxbugs.model.distributions.limited import Censored, Truncated
from jaxbugs.model.distributions.multivariate import LKJ, Dirichlet, MultivariateNormal, MultivariateT, Wishart
from jaxbugs.model.distributions.real_line import Cauchy, Flat, Laplace, Logistic, Normal, StudentT

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "ChiSquared",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HiddenMarkov",
    "LKJ",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Mixture",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateT",
    "NMixture",
    "NegativeBinomial",
    "Normal",
    "Occupancy",
    "Pareto",
    "Poisson",
    "StudentT",
    "Truncated",
    "Uniform",
    "Weibull",
    "Wishart",
    "ZeroInflated",
]
