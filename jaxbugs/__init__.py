"""Fast MCMC in JAX that needs no tuning."""

import importlib
from typing import Any

import jax

from jaxbugs import dist
from jaxbugs.batch.folder import load_batch
from jaxbugs.batch.sampling import sample_batch
from jaxbugs.data.readers import read_data, read_inits
from jaxbugs.errors import ConvergenceWarning, DataWarning, InputError, ReliabilityWarning, SaveError, SpeedWarning
from jaxbugs.explanation import explain
from jaxbugs.loading import load_model
from jaxbugs.model import binding
from jaxbugs.model.model import Model
from jaxbugs.model.supports import covariance, interval, ordered, positive, real, simplex
from jaxbugs.results.fit import Fit
from jaxbugs.results.fits import Fits
from jaxbugs.results.storage import load
from jaxbugs.sampling import extension
from jaxbugs.sampling.single import sample
from jaxbugs.version import __version__ as __version__

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "Fit",
    "Fits",
    "InputError",
    "Model",
    "ReliabilityWarning",
    "SaveError",
    "SpeedWarning",
    "covariance",
    "dist",
    "explain",
    "interval",
    "load",
    "load_batch",
    "load_model",
    "ordered",
    "positive",
    "read_data",
    "read_inits",
    "real",
    "sample",
    "sample_batch",
    "simplex",
]

_LAZY = {"calibrate": "jaxbugs.checks", "from_bugs": "jaxbugs.bugs.model"}

jax.config.update("jax_enable_x64", True)

# Two methods whose work is done by modules that build on their classes. Joining them here keeps imports one-way.
Model._bind = staticmethod(binding.bind)
Fit._extend = staticmethod(extension.extend)


def __getattr__(name: str) -> Any:
    """These load on first use, since a plain run needs none of SciPy, Matplotlib and Lark."""
    if name in ("checks", "plots"):
        return importlib.import_module(f"jaxbugs.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'jaxbugs' has no attribute {name!r}")
