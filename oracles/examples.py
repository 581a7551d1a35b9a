"""The worked examples in models/, and where other people's models are looked for."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

import jaxbugs as jb

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"  # not distributed, so whatever needs it skips without it

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("models/*/reference.json"))
# These ship with simulated stand-ins, which their references do not describe.
BORROWED_DATA = ("gaussian_mixture", "hemlock_linear", "hemlock_nonlinear")
# As each reference's notes report.
HEAVY_TAILED = {"dugongs": ("alpha", "beta"), "rats_linear": ("sigma2",), "ticks_hierarchical": ("a", "b")}
# The examples with discrete states: what is monitored, and JAGS's iterations a chain for the reference.
ECOLOGICAL = {
    "occupancy": ("alpha beta occupied", 10_000),
    "multispecies_occupancy": ("omega mu.psi mu.p sd.psi sd.p richness", 15_000),
    "dynamic_occupancy": ("psi1 phi gamma p occupied", 10_000),
    "n_mixture": ("alpha beta total", 15_000),
    "cjs": ("phi p alive", 10_000),
    "multistate": ("phi move p", 10_000),
    "integrated_population": ("phi p f N growth", 20_000),
    "spatial_capture_recapture": ("p0 sigma psi N", 10_000),
    "distance_sampling": ("sigma psi N", 15_000),
    "dail_madsen": ("lambda phi gamma p total", 40_000),
}


def load_example(name: str) -> tuple[jb.Model, dict[str, np.ndarray], dict[str, Any]]:
    """An example's model, data and reference."""
    folder = ROOT / "models" / name
    model = jb.load_model(folder)
    return model, jb.read_data(folder / "data.json"), json.loads((folder / "reference.json").read_text())


def from_zero(label: str) -> str:
    """A BUGS label, such as theta[1,2], as Python counts it."""
    return re.sub(r"\d+(?=[,\]])", lambda match: str(int(match[0]) - 1), label)
