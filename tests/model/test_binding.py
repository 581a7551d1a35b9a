import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbugs as jb
from jaxbugs import dist
from jaxbugs.model import density
from jaxbugs.model.centring import Centring

LINE = jb.Model(
    params={"a": dist.Normal(0, 10), "b": dist.Normal(0, 10)},
    likelihood=lambda p, data: {"y": dist.Poisson(log_rate=p["a"] + p["b"] * data["x"])},
)
DATA = {"x": np.array([0.1, 0.5, 0.9, 1.3]), "y": np.array([1, 0, 3, 4])}


def test_log_prob_sums_priors_and_likelihood_under_jit_grad_and_vmap():
    bound = LINE.bind(DATA)
    exact = (
        stats.norm(0, 10).logpdf([0.2, 0.7]).sum()
        + stats.poisson(np.exp(0.2 + 0.7 * DATA["x"])).logpmf(DATA["y"]).sum()
    )
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(bound.log_prob)))({"a": np.full(2, 0.2), "b": np.full(2, 0.7)})
    np.testing.assert_allclose(values, exact)
    np.testing.assert_allclose(slopes["a"], np.sum(DATA["y"] - np.exp(0.2 + 0.7 * DATA["x"])) - 0.002)


def test_constants_made_after_import_are_float64():
    assert jnp.array(0.1).dtype == np.float64


def test_a_missing_cell_changes_neither_density_nor_gradient():
    padded = {"x": np.r_[DATA["x"], np.nan, 1e9], "y": np.r_[DATA["y"], np.nan, np.nan]}
    whole, gappy = (
        jax.value_and_grad(LINE.bind(data).unconstrained_log_prob)(np.array([0.2, 0.7])) for data in (DATA, padded)
    )
    np.testing.assert_allclose(np.hstack(gappy), np.hstack(whole))


def test_frames_masks_and_narrow_types_bind_like_plain_arrays():
    plain = LINE.bind({"x": [0.5, 1.0, 2.0], "y": [1, np.nan, 3]}).log_prob({"a": 0.1, "b": 0.2})
    for data in (
        pd.DataFrame({"x": [0.5, 1.0, 2.0], "y": pd.array([1, None, 3], "Int64"), "note": list("abc")}),
        {"x": np.float32([0.5, 1, 2]), "y": np.ma.array(np.int8([1, 99, 3]), mask=[0, 1, 0])},
    ):
        assert LINE.bind(data).log_prob({"a": 0.1, "b": 0.2}) == pytest.approx(plain)


def test_any_object_with_log_prob_and_sample_is_a_distribution():
    class Gumbel:
        def log_prob(self, value):
            return -value - jnp.exp(-value)

        def sample(self, key):
            return jax.random.gumbel(key)

    bound = jb.Model({"a": Gumbel()}, likelihood=lambda p, data: {"x": Gumbel()}).bind(DATA)
    assert bound.log_prob({"a": 0.3}) == pytest.approx(stats.gumbel_r.logpdf([0.3, *DATA["x"]]).sum())


def test_every_centring_describes_the_same_posterior():
    bound = jb.Model(
        {
            "s": dist.HalfNormal(),
            "u": lambda p, data: dist.Normal(1.0, p["s"], shape=2),
            "rate": lambda p, data: dist.Gamma(p["s"], 2.0),
            "v": lambda p, data: dist.MultivariateNormal(p["u"], p["s"] * np.array([[1, 0.5], [0.5, 2]])),
        }
    ).bind()
    structure, arrays, random = bound.structure, bound.arrays, np.random.default_rng(0)
    plain = Centring(np.array(0.0), np.zeros(5), np.ones(5))
    learned = Centring(np.array(1.0), random.normal(size=5), random.exponential(size=5))

    @jax.jit
    def both(position):
        def uncentre(point):
            return density.change_centring(structure, arrays, point, learned, plain)[0]

        log_jacobian = jnp.linalg.slogdet(jax.jacobian(uncentre)(position))[1]
        expected = density.free_log_prob(structure, arrays, uncentre(position)) + log_jacobian
        return density.free_log_prob(structure, arrays, position, learned), expected

    np.testing.assert_allclose(*both(random.normal(size=6)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None, "X": DATA["x"]}, "no data entry 'x'"),
        ({"y": [1, 0, -3, 4]}, r"y\[2\] is -3"),
        ({"y": [1, 0, np.inf, 4]}, r"y\[2\] is inf"),
        ({"x": [0.1, np.nan, 0.9, 1.3]}, r"x\[1\] is missing"),
        ({"x": DATA["x"][:, None]}, r"\(4, 1\).*\(4,\)"),
        ({"y": DATA["y"][:, None]}, r"\(4,\).*\(4, 1\)"),
        ({"x": [0.1, 0.5]}, r"\(2,\).*\(4,\)"),
        ({"x": ["0.1", "low", "1", "2"]}, "'low'"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
    ],
)
def test_bad_data_are_named(changes, message):
    with pytest.raises(jb.InputError, match=message):
        LINE.bind({name: value for name, value in (DATA | changes).items() if value is not None})


def test_a_silent_broadcast_in_a_plain_density_is_refused():
    model = jb.Model({"a": jb.real()}, lambda p, data: -jnp.sum((data["y"] - p["a"] * data["x"]) ** 2))
    with pytest.raises(jb.InputError, match="4 x 4"):
        model.bind(DATA | {"y": DATA["y"][:, None]})


def test_an_index_that_jax_would_clamp_is_refused():
    model = jb.Model({"u": dist.Normal(shape=3)}, likelihood=lambda p, data: {"y": dist.Normal(p["u"][data["g"]])})
    with pytest.raises(jb.InputError, match=r"data\['g'\] is 3"):
        model.bind(DATA | {"g": [1, 2, 3, 1]})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (jb.Model({"a": jb.real}), "Call real"),
        (jb.Model({"a": lambda p, data: dist.Normal(p["b"]), "b": jb.real()}), "declared before 'a'"),
        (jb.Model({"a": jb.real(2)}, lambda p, data: -(p["a"] ** 2)), "one number"),
        (jb.Model({"a": jb.real()}, lambda p, data: -np.exp(p["a"])), "jax.numpy"),
        (jb.Model({"a": jb.real()}, derived=lambda p, data: {"a": p["a"]}), "already in use"),
    ],
)
def test_mistakes_in_a_model_are_explained(model, message):
    with pytest.raises(jb.InputError, match=message):
        model.bind(DATA)


def test_the_fingerprint_follows_the_computation_and_not_the_values():
    def fingerprint(scale, data):
        model = jb.Model({"a": dist.Normal(0, scale)}, likelihood=lambda p, data: {"y": dist.Normal(p["a"])})
        return model.bind(data).structure.fingerprint

    assert fingerprint(1.0, DATA) == fingerprint(1.0, {"y": DATA["y"] + 1}) != fingerprint(2.0, DATA)
