"""Does the model fit, and which model is better? Everything here follows from the model's likelihood."""

from jaxbugs.checks.averaging import average
from jaxbugs.checks.batches import accuracy, dic, loo, p_value, predict, predictive_loss, waic
from jaxbugs.checks.calibration import calibrate
from jaxbugs.checks.comparison import compare
from jaxbugs.checks.cross_validation import kfold
from jaxbugs.checks.deviances import deviance
from jaxbugs.checks.elpd import log_likelihood
from jaxbugs.checks.estimates import huber, maximum_likelihood, posterior_mode
from jaxbugs.checks.likelihood_ratios import bayes_factor, likelihood_ratio, profile
from jaxbugs.checks.quantities import derive
from jaxbugs.checks.replicates import prior_predictive, replicate
from jaxbugs.checks.review import review

__all__ = [
    "accuracy",
    "average",
    "bayes_factor",
    "calibrate",
    "compare",
    "derive",
    "deviance",
    "dic",
    "huber",
    "kfold",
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
