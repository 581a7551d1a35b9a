import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.data.readers import read_inits
from oracles.examples import ROOT
from tests.helpers import assert_follows, example

COUNTS = jb.Model(
    params={"rate": dist.Gamma(2, 1)},
    likelihood=lambda p, data: {"y": dist.Poisson(p["rate"])},
    derived=lambda p, data, key: {"double": 2 * p["rate"], "next": dist.Normal(p["rate"]).sample(key)},
)
DATA = {"y": [3, 1, 4, 1, 5]}
EXACT = stats.gamma(16, scale=1 / 6)


@pytest.mark.parametrize(
    ("kernel", "vectorize"), [("nuts", False), ("hmc", False), ("slice", False), ("nuts", True), ("auto", True)]
)
def test_each_kernel_is_right_through_the_driver(kernel, vectorize):
    fit = jb.sample(COUNTS, DATA, seed=1, kernel=kernel, vectorize=vectorize)
    assert fit.kernel == ("hmc" if kernel == "auto" else kernel)
    assert_follows(fit.draws["rate"], EXACT)
    assert_follows(fit.draws["next"] - fit.draws["rate"], stats.norm())


def test_the_seed_decides_the_draws():
    first = jb.sample(COUNTS, DATA)
    again, other = (jb.sample(COUNTS, DATA, seed=first.run.seed + offset) for offset in (0, 1))
    for name, draws in first.draws.items():
        np.testing.assert_array_equal(draws, again.draws[name])
        assert not np.array_equal(draws, other.draws[name])


def test_new_values_of_the_same_shape_compile_nothing():
    jb.sample(COUNTS, DATA, seed=1)
    events = []

    def listen(event, seconds, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        fit = jb.sample(COUNTS, {"y": [30, 10, 40, 10, 50]}, seed=2)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "backend_compile" in event]
    assert_follows(fit.draws["rate"], stats.gamma(142, scale=1 / 6))


def test_options_shape_the_fit():
    fit = jb.sample(COUNTS, DATA, seed=1, chains=3, draws=700, warmup=120, thin=2, monitor="double")
    assert {name: draws.shape for name, draws in fit.draws.items()} == {"rate": (3, 700), "double": (3, 700)}
    assert list(fit.summary().index) == ["double"] and fit.run.warmup == 120


def test_too_few_draws_are_not_trusted():
    with pytest.warns(jb.ConvergenceWarning, match="Leave draws unset"):
        assert not jb.sample(COUNTS, DATA, seed=1, draws=20).converged


def test_inits_are_honoured():
    model = jb.Model({"x": jb.real()}, lambda p, data: -8 * (jnp.abs(p["x"]) - 50) ** 2)
    assert_follows(jb.sample(model, seed=1, inits={"x": -45}).draws["x"], stats.norm(-50, 0.25))


def test_inits_on_the_edge_of_a_support_work():
    model, data, reference = example("dugongs")
    fit = jb.sample(model, data, seed=1, inits=read_inits(ROOT / "models/dugongs/inits.json"))
    assert np.median(fit.draws["gamma"]) == pytest.approx(reference["reference"]["nodes"]["gamma"]["q50"], abs=0.01)


def test_a_fractional_count_is_used_with_a_warning():
    with pytest.warns(jb.DataWarning, match=r"y\[1\] is 1.5"):
        fit = jb.sample(COUNTS, {"y": [3, 1.5, 4, 1, 7.5]}, seed=1)
    assert_follows(fit.draws["rate"], stats.gamma(19, scale=1 / 6))


def test_progress_goes_to_standard_error(capsys):
    jb.sample(COUNTS, DATA, seed=1, progress=True, vectorize=True)
    printed = capsys.readouterr()
    assert "sampling" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "nut"}, "Did you mean 'nuts'"),
        ({"chains": 0}, "chains must be"),
        ({"draws": 1.5}, "draws must be"),
        ({"draws": 10**12}, "GB"),
        ({"monitor": "doubel"}, "Did you mean 'double'"),
        ({"inits": {"rat": 1}}, "Did you mean 'rate'"),
        ({"inits": {"rate": -1}}, "rate is -1"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.sample(COUNTS, DATA, **options)


def test_no_finite_start_names_the_datum():
    model = jb.Model({"p": dist.Beta(1, 1)}, likelihood=lambda p, data: {"y": dist.Binomial(data["n"], p["p"])})
    with pytest.raises(jb.InputError, match=r"y\[1\] is 7"):
        jb.sample(model, {"y": [2, 7], "n": [5, 5]})
