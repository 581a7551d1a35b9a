"""A review sees sites that differ, on simulated surveys. The posteriors are point masses, so nothing is sampled."""

import numpy as np
import pytest
from scipy.special import expit

import jaxbugs as jb
from jaxbugs import checks, dist
from jaxbugs.checks.heterogeneity import _fresh_replicates, heterogeneity
from jaxbugs.checks.posterior import Posterior
from jaxbugs.model.binding import bind
from jaxbugs.model.model import Request
from tests.helpers import assert_mean

SITES, VISITS = 200, 5
PRIORS = "a ~ dunif(0, 1); p ~ dunif(0, 1)"
OCCUPANCY = f"{PRIORS}; for (i in 1:{SITES}) {{ z[i] ~ dbern(a) }}"
COUNTS = "for (i in 1:200) { N[i] ~ dpois(4 * a); for (j in 1:5) { y[i, j] ~ dbin(p, N[i]) } }"


def at_point(model, data, draws=200):
    """With a = 0.6, p = 0.5, and states that a check must not rely on."""
    bound = bind(jb.from_bugs(f"model {{ {model} }}") if isinstance(model, str) else model, data, Request(monitor=()))
    point = {"a": 0.6, "p": 0.5} | {name: own.lower for name, own in bound.state_ranges.items()}
    return Posterior(bound, {name: np.broadcast_to(v, (draws, *np.shape(v))) for name, v in point.items()}, 1)


def detections(sd):
    random = np.random.default_rng(0)
    p = expit(random.normal(0, sd, (SITES, 1)))
    y = random.binomial(1, random.binomial(1, 0.6, (SITES, 1)) * p, (SITES, VISITS)).astype(float)
    y[::3, 3:] = np.nan
    return y


def counts(sd):
    random = np.random.default_rng(0)
    abundance = random.poisson(2.4 * np.exp(random.normal(-(sd**2) / 2, sd, (SITES, 1))))
    y = random.binomial(abundance, 0.5, (SITES, VISITS)).astype(float)
    y[::3, 3:] = np.nan
    return y


def in_python(family):
    params = {"a": dist.Beta(1, 1), "p": dist.Beta(1, 1)}
    return jb.Model(params, likelihood=lambda p, data: {"y": family(p["a"], np.ones(VISITS) * p["p"])})


# The model, its data for a given sd among sites, and the statistic that must show it.
SURVEYS = {
    "visits by sites": (
        OCCUPANCY + "; for (i in 1:200) { for (j in 1:5) { y[j, i] ~ dbern(z[i] * p) } }",
        lambda sd: {"y": detections(sd).T},
        "spread of nonzero column totals",
    ),
    "a row for each visit": (
        OCCUPANCY + "; for (k in 1:length(y)) { y[k] ~ dbern(z[site[k]] * p) }",
        lambda sd: {"y": detections(sd).ravel(), "site": np.repeat(np.arange(1, SITES + 1), VISITS)},
        "spread of nonzero totals by site",
    ),
    "visits added up, with known states": (
        OCCUPANCY + "; for (i in 1:200) { y[i] ~ dbin(z[i] * p, J[i]) }",
        lambda sd: {
            "y": np.nansum(detections(sd), 1),
            "J": np.isfinite(detections(sd)).sum(1),
            "z": np.where(np.nansum(detections(sd), 1) > 0, 1, np.nan),
        },
        "spread of nonzero counts",
    ),
    "three indices": (
        OCCUPANCY + "; for (i in 1:200) { for (j in 1:5) { y[i, j, 1] ~ dbern(z[i] * p) } }",
        lambda sd: {"y": detections(sd)[..., None]},
        "spread of nonzero totals by index 1",
    ),
    "dist.Occupancy": (in_python(dist.Occupancy), lambda sd: {"y": detections(sd)}, "spread of nonzero row totals"),
    "dist.NMixture": (
        in_python(lambda a, p: dist.NMixture(4 * a, p)),
        lambda sd: {"y": counts(sd / 3)},
        "spread of row totals",
    ),
}


@pytest.mark.parametrize("survey", SURVEYS)
def test_sites_that_differ_are_found_and_sites_alike_pass(survey):
    model, simulate, statistic = SURVEYS[survey]
    alike, unlike = ({r.statistic: r for r in heterogeneity(at_point(model, simulate(sd)), "y", None)} for sd in (0, 2))
    assert unlike[statistic].misfit and unlike[statistic].value < 0.005
    assert min(result.value for result in alike.values()) > 0.001


def test_replicates_of_a_bugs_model_follow_the_marginal_whatever_states_were_drawn():
    posterior = at_point(f"{PRIORS}; {COUNTS}", {"y": counts(0.7)}, 30).given_states()
    y = posterior.gather(_fresh_replicates(posterior, "y")).reshape(1, -1, VISITS)
    assert_mean(y[..., 0], 2.4 * 0.5)
    assert_mean((y[..., 0] - 1.2) * (y[..., 1] - 1.2), 2.4 * 0.5**2)


def test_states_under_a_constraint_are_not_drawn_from_their_own_statement():
    text = OCCUPANCY + "; for (i in 1:200) { y[i] ~ dbin(z[i] * p, 5); one[i] ~ dbern(0.1 + 0.9 * z[i]) }"
    data = {"y": np.nansum(detections(0), 1), "one": np.ones(SITES)}
    target = jb.from_bugs(f"model {{ {text} }}").analyse(data, Request(("y",), view="replicate"))
    assert target.reported == ()


def test_a_review_says_so_in_the_group_that_differs():
    y = np.vstack([detections(0), detections(2)])
    fit = jb.sample(
        in_python(dist.Occupancy), {"y": y, "habitat": np.repeat(["bog", "wood"], SITES)}, seed=1, draws=500
    )
    review = checks.review(fit, by="habitat")
    assert "the spread of nonzero row totals in group wood" in review.verdict[1]
    assert "differ more than the model allows" in review.verdict[2]
    assert {row["group"] for row in review.tables()["p_values"]} == {"bog", "wood"}
