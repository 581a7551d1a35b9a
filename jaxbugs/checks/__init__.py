"""Does the model fit, and which model is better? Everything here follows from the model's likelihood."""

from jaxbugs.checks.accuracy import accuracy, predictive_loss
from jaxbugs.checks.averaging import average
from jaxbugs.checks.comparison import compare
from jaxbugs.checks.deviance import deviance, dic
from jaxbugs.checks.elpd import log_likelihood, loo, waic
from jaxbugs.checks.estimates import huber, maximum_likelihood, posterior_mode
from jaxbugs.checks.likelihood_ratios import bayes_factor, likelihood_ratio, profile
from jaxbugs.checks.p_values import p_value
from jaxbugs.checks.prediction import predict
from jaxbugs.checks.quantities import derive
from jaxbugs.checks.replicates import prior_predictive, replicate
from jaxbugs.checks.review import review

__all__ = [
    "accuracy",
    "average",
    "bayes_factor",
    "compare",
    "derive",
    "deviance",
    "dic",
    "huber",
    "likelihood_ratio",
    "log_likelihood",
    "loo",
    "maximum_likelihood",
    "p_value",
    "posterior_mode",
    "predict",
    "predictive_loss",
    "prior_predictive",
    "profile",
    "replicate",
    "review",
    "waic",
]
