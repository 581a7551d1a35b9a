"""How often a review finds that sites or animals differ, and how often it says so wrongly, on simulated surveys.

Each survey is simulated with a normal effect of each site or animal, or with none, and fitted on default settings by a
model that has no such effect. docs/checks.md gives the table.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

import jaxbugs as jb
from bench.harness import Settings
from bench.report import Report
from jaxbugs import dist
from jaxbugs.checks.batches import posteriors_of
from jaxbugs.checks.heterogeneity import heterogeneity

WITH_EFFECT, WITHOUT_EFFECT = 20, 40  # surveys
NOMINAL_RATE = 0.05  # of false alarms: two statistics, each at 0.025

OCCUPANCY = """model {
  psi ~ dunif(0, 1)
  p ~ dunif(0, 1)
  for (i in 1:M) {
    z[i] ~ dbern(psi)
    for (j in 1:J) { y[i, j] ~ dbern(z[i] * p) }
  }
}"""

type Simulator = Callable[[np.random.Generator], dict]


class Design(NamedTuple):
    model: jb.Model
    alike: Simulator
    unlike: dict[str, Simulator]  # by the effect that the model leaves out


def _without_some_visits(y: np.ndarray, fewest: int) -> np.ndarray:
    """Each number of visits from `fewest` up goes to an equal share of the sites."""
    sites, most = y.shape
    visits = np.resize(np.arange(fewest, most + 1), (sites, 1))
    return np.where(np.arange(most) < visits, y, np.nan)


def detections(sd: float, fewest: int, visits: int, sites: int = 150) -> Simulator:
    def simulate(random: np.random.Generator) -> dict:
        is_occupied = random.binomial(1, 0.6, (sites, 1))
        p = expit(random.normal(0, sd, (sites, 1)))
        y = random.binomial(1, is_occupied * p, (sites, visits))
        return {"y": _without_some_visits(y, fewest), "M": sites, "J": visits}

    return simulate


def captures(sd: float, animals: int = 120, augmented: int = 200, occasions: int = 6) -> Simulator:
    """With data augmentation, a closed population has the text of an occupancy model."""

    def simulate(random: np.random.Generator) -> dict:
        p = expit(random.normal(-0.5, sd, (animals, 1)))
        y = np.zeros((augmented, occasions))
        y[:animals] = random.binomial(1, p, (animals, occasions))
        return {"y": y, "M": augmented, "J": occasions}

    return simulate


def counts(rate_sd: float, p_sd: float, sites: int = 100, visits: int = 3) -> Simulator:
    def simulate(random: np.random.Generator) -> dict:
        abundance = random.poisson(3 * np.exp(random.normal(0, rate_sd, (sites, 1))))
        p = expit(random.normal(0, p_sd, (sites, 1)))
        y = random.binomial(abundance, p, (sites, visits))
        return {"y": _without_some_visits(y, 1)}

    return simulate


def designs() -> dict[str, Design]:
    bugs = jb.from_bugs(OCCUPANCY)
    occupancy = jb.Model(
        {"psi": dist.Beta(1, 1), "p": dist.Beta(1, 1)},
        likelihood=lambda p, data: {"y": dist.Occupancy(p["psi"], p["p"] * np.ones(5))},
    )
    n_mixture = jb.Model(
        {"rate": dist.Gamma(2, 0.5), "p": dist.Beta(1, 1)},
        likelihood=lambda p, data: {"y": dist.NMixture(p["rate"], p["p"] * np.ones(3))},
    )
    in_p, in_rate = "sd 1.5 in logit(p)", "sd 0.7 in log(rate)"
    return {
        "occupancy": Design(bugs, detections(0, 4, 4), {in_p: detections(1.5, 4, 4)}),
        "dist.Occupancy": Design(occupancy, detections(0, 3, 5), {in_p: detections(1.5, 3, 5)}),
        "capture": Design(bugs, captures(0), {in_p: captures(1.5)}),
        "dist.NMixture": Design(n_mixture, counts(0, 0), {in_rate: counts(0.7, 0), in_p: counts(0, 1.5)}),
    }


def alarms(model: jb.Model, simulate: Simulator, surveys: int) -> int:
    """The number of surveys in which a review would say that the sites differ."""
    data_sets = {f"survey {seed}": simulate(np.random.default_rng(seed)) for seed in range(surveys)}
    fits = jb.sample_batch(model, data_sets, seed=1, progress=False)
    posterior_of = posteriors_of(fits)
    return sum(any(result.misfit for result in heterogeneity(posterior_of(name), "y", None)) for name in data_sets)


def run(settings: Settings, report: Report) -> None:
    rows = []
    for name, design in designs().items():
        if settings.only and name not in settings.only:
            continue
        false_alarms = alarms(design.model, design.alike, WITHOUT_EFFECT)
        report.target(f"false alarms, {name}", false_alarms, most=stats.binom.ppf(0.99, WITHOUT_EFFECT, NOMINAL_RATE))
        for effect, simulate in design.unlike.items():
            found = f"{alarms(design.model, simulate, WITH_EFFECT)} of {WITH_EFFECT}"
            wrong = f"{false_alarms} of {WITHOUT_EFFECT}"
            rows.append({"model": name, "effect": effect, "found": found, "false alarms": wrong})
    report.table(rows)
