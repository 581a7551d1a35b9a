"""Padding is allowed by a proof. Where it is allowed the numbers must bear that out, and no near miss may pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.model import density
from jaxbugs.model.binding import Binder
from jaxbugs.model.model import Request, derive
from jaxbugs.model.padding import common_padding, obstacle_to_padding, pad, varying_lengths
from jaxbugs.model.values import as_data


def simulated(sites, visits=3):
    random = np.random.default_rng(sites)
    seen = random.binomial(1, 0.5, (sites, visits)).astype(float)
    seen[:3], seen[3:, 0] = 0, 1
    rows = {"x": random.normal(size=sites), "y": random.poisson(3, sites), "g": np.arange(sites) % 3 + 1}
    return as_data(rows | {"N": sites, "J": visits, "seen": seen, "wind": random.normal(size=(sites, visits))})


BY_SITE, BY_VISIT = [simulated(7), simulated(11)], [simulated(7, 3), simulated(7, 4)]


def python(likelihood=None, derived=None):
    def counts(p, data):
        return {"y": dist.Poisson(log_rate=p["b"] * data["x"])}

    return jb.Model({"b": dist.Normal(), "u": dist.Normal(shape=4)}, None, likelihood or counts, derived)


def with_mean(mean):
    return python(lambda p, data: {"y": dist.Normal(mean(p, data), 1)})


def bugs(row="", after="", before=""):
    return jb.from_bugs(
        f"""{before} model {{
          b ~ dnorm(0, 1)
          for (i in 1:N) {{ {row or "log(mu[i]) <- b * x[i]; y[i] ~ dpois(mu[i])"} }}
          {after}
        }}"""
    )


def mixing_rule(p, data):
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda primals, tangents: (primals[0], tangents[0] - tangents[0].mean()))
    return function(p["b"] * data["x"])


def occupancy(p, data):
    return dist.Occupancy(jax.nn.sigmoid(p["b"] * data["x"]), jax.nn.sigmoid(p["u"][0] * data["wind"]))


OCCUPANCY = "z[i] ~ dbern(ilogit(b * x[i])); for (j in 1:J) { seen[i, j] ~ dbern(z[i] * ilogit(b * wind[i, j])) }"
PADDED = {
    "groups": (with_mean(lambda p, data: jax.nn.relu(p["u"][data["g"]] + data["wind"] @ p["u"][:3])), BY_SITE),
    "a length given as data": (with_mean(lambda p, data: p["b"] * data["x"] / data["N"]), BY_SITE),
    "a trend": (with_mean(lambda p, data: p["b"] * jnp.arange(len(data["y"]))), BY_SITE),
    "running totals": (python(derived=lambda p, data: {"total": jnp.cumsum(p["b"] * data["x"])}), BY_SITE),
    "occupancy by site": (python(lambda p, data: {"seen": occupancy(p, data)}), BY_SITE),
    "occupancy by visit": (python(lambda p, data: {"seen": occupancy(p, data)}), BY_VISIT),
    "abundance": (python(lambda p, data: {"seen": dist.NMixture(jnp.exp(p["b"] * data["x"]), 0.4)}), BY_SITE),
    "BUGS rows": (bugs("log(mu[i]) <- b * x[i]; y[i] ~ dpois(mu[i]); high[i] <- step(mu[i] - 1)"), BY_SITE),
    "BUGS groups": (bugs("y[i] ~ dnorm(u[g[i]], 1) T(-1, )", "for (k in 1:max(g)) { u[k] ~ dnorm(b, 1) }"), BY_SITE),
}


def obstacle(model, data_sets=BY_SITE, monitor=None):
    binder = Binder(model, Request(monitor))
    return obstacle_to_padding(binder, [binder(data) for data in data_sets])


def evaluate(bound):
    structure = bound.structure

    @jax.jit
    def at(position):
        p = density.unpack(structure, bound.arrays, position).values
        derived = derive(structure.model.derived, p, structure.view(bound.unfilled), lambda: jax.random.key(0))
        return jax.value_and_grad(bound.unconstrained_log_prob)(position), derived

    return jax.device_get(at(np.linspace(0.3, 2, bound.size)))


@pytest.mark.parametrize("name", PADDED)
def test_ordinary_models_are_padded_and_stay_as_they_were(name):
    model, data_sets = PADDED[name]
    assert obstacle(model, data_sets) is None
    binder = Binder(model)
    bound = binder(data_sets[0])
    exact, derived = evaluate(bound)
    found, longer = evaluate(pad(binder, bound, common_padding(data_sets)))
    np.testing.assert_allclose(np.hstack(found), np.hstack(exact), rtol=1e-12)
    for quantity, values in derived.items():
        np.testing.assert_allclose(longer[quantity][*map(slice, values.shape)], values, rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (python(derived=lambda p, data: {"over": jnp.sum(p["b"] * data["x"] > 50)}), "changes over"),
        (python(derived=lambda p, data: {"n": jnp.where(p["b"] > 50, len(data["x"]), 0)}), "changes n"),
        (python(derived=lambda p, data: {"from_end": (p["b"] * data["x"])[-2]}), "changes from_end"),
        (with_mean(lambda p, data: jnp.where(p["b"] > 50, data["x"].mean(), 0)), "changes the density"),
        (with_mean(lambda p, data: (p["b"] > 50) * np.linspace(0, 1, len(data["x"]))), "changes the density"),
        (with_mean(lambda p, data: p["u"][len(data["x"]) // 4]), "changes the density"),
        (with_mean(lambda p, data: jnp.sqrt(p["b"] + 9 - jnp.arange(len(data["x"])))), "changes the gradient"),
        (with_mean(mixing_rule), "changes the density"),
        (bugs(after="over <- step(sum(mu[]) - 1000)"), "line 4 reads all the rows of mu"),
        (bugs(after="big <- step(b - 50) * N"), "uses N as a number"),
        (bugs(after="last <- step(b - 50) * mu[length(x)]"), "reads all the rows of x"),
        (bugs("y[i] ~ dnorm(step(b - 50) * mean(x[]), 1)"), "reads all the rows of x"),
        (bugs("y[i] ~ dnorm(b, 1); new[i] ~ dnorm(b, 1)", "top <- max(new[])"), "reads all the rows of new"),
        (bugs("y[i] ~ dnorm(b, 1) I(-50, )"), "would count the padded rows of y"),
        (bugs("zero[i] <- 0; zero[i] ~ dpois(exp(b * x[i]))"), "would observe zero"),
        (bugs("one[i] ~ dbern(ilogit(b))", before="data { for (i in 1:N) { one[i] <- 1 } }"), "would observe one"),
        (bugs("e[i] ~ dnorm(b, 1); y[i] ~ dpois(exp(e[i]))"), "shape of 'e"),
    ],
)
def test_what_padding_could_change_anywhere_is_not_padded(model, reason):
    assert reason in obstacle(model)


def test_a_total_that_is_not_monitored_is_no_obstacle():
    assert obstacle(bugs(after="total <- sum(mu[])"), monitor=("b", "mu")) is None


def test_a_response_that_is_longer_than_its_loop_is_not_observed_further():
    data_sets = [data | {"y": np.arange(11)} for data in BY_SITE]
    assert "another length" in obstacle(bugs(), data_sets)


def test_the_text_of_a_model_with_states_is_judged_by_which_axis_is_padded():
    def from_text(row, data_sets):
        model = bugs(row, "occupied <- sum(z[])")
        return model.obstacle_to_padding(data_sets[0], varying_lengths(data_sets), ["occupied"])

    assert from_text(OCCUPANCY, BY_VISIT) is None
    assert "reads all the rows of z" in from_text(OCCUPANCY, BY_SITE)


@pytest.mark.parametrize(("start", "is_allowed"), [("g[i] + 1", True), ("g[i] + 0", False), ("2", False)])
def test_a_first_state_that_the_model_sets_is_no_observation(start, is_allowed):
    model = bugs(f"z[i, g[i]] <- 1; for (t in ({start}):3) {{ z[i, t] ~ dbern(0.5); seen[i, t] ~ dbern(z[i, t]) }}")
    assert (model.obstacle_to_padding(BY_SITE[0], varying_lengths(BY_SITE), []) is None) == is_allowed
