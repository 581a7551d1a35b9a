"""Posteriors of posteriordb, written from their mathematics. Each turns the given data into a model and arrays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbugs as jb
from jaxbugs import dist

Data = dict[str, Any]
Written = tuple[jb.Model, Data]


def _regression(y: np.ndarray, *columns: np.ndarray, sigma: Any = None) -> Written:
    """With an intercept, and flat priors unless `sigma` has one."""
    design = np.column_stack([np.ones(len(y)), *columns])
    return _linear({"beta": jb.real(design.shape[1]), "sigma": sigma or jb.positive()}), {"X": design, "y": y}


def _linear(params: dict[str, Any], slopes: str = "beta", intercept: str = "") -> jb.Model:
    return jb.Model(
        params,
        likelihood=lambda p, data: {
            "y": dist.Normal(data["X"] @ p[slopes] + (p[intercept] if intercept else 0.0), p["sigma"])
        },
    )


def earn_height(d: Data) -> Written:
    return _regression(d["earn"], d["height"])


def logearn_interaction(d: Data) -> Written:
    return _regression(np.log(d["earn"]), d["height"], d["male"], d["height"] * d["male"])


def kidscore_interaction(d: Data) -> Written:
    return _regression(d["kid_score"], d["mom_hs"], d["mom_iq"], d["mom_hs"] * d["mom_iq"], sigma=dist.HalfCauchy(2.5))


def kidscore_momhsiq(d: Data) -> Written:
    return _regression(d["kid_score"], d["mom_hs"], d["mom_iq"], sigma=dist.HalfCauchy(2.5))


def kidscore_mom_work(d: Data) -> Written:
    return _regression(d["kid_score"], *(d["mom_work"] == level for level in (2, 3, 4)))


def mesquite(d: Data) -> Written:
    names = "diam1", "diam2", "canopy_height", "total_height", "density", "group"
    return _regression(d["weight"], *(d[name] for name in names))


def logmesquite_logvash(d: Data) -> Written:
    area = d["diam1"] * d["diam2"]
    sizes = area * d["canopy_height"], area, d["diam1"] / d["diam2"], d["total_height"]
    return _regression(np.log(d["weight"]), *np.log(sizes), d["group"])


def nes2000(d: Data) -> Written:
    ages = (d["age_discrete"] == level for level in (2, 3, 4))
    return _regression(d["partyid7"], d["real_ideo"], d["race_adj"], *ages, d["educ1"], d["gender"], d["income"])


def sblri(d: Data) -> Written:
    return _linear({"beta": dist.Normal(0, 10, shape=d["D"]), "sigma": dist.HalfNormal(10)}), {"X": d["X"], "y": d["y"]}


sblrc = sblri


def diamonds(d: Data) -> Written:
    params = {
        "b": dist.Normal(0, 1, shape=d["K"] - 1),
        "Intercept": dist.StudentT(3, 8, 10),
        "sigma": dist.Truncated(dist.StudentT(3, 0, 10), 0),
    }
    return _linear(params, "b", "Intercept"), {"X": d["X"][:, 1:] - d["X"][:, 1:].mean(0), "y": d["Y"]}


def kilpisjarvi(d: Data) -> Written:
    params = {
        "alpha": dist.Normal(d["pmualpha"], d["psalpha"]),
        "beta": dist.Normal(d["pmubeta"], d["psbeta"]),
        "sigma": jb.positive(),
    }
    line = lambda p, data: {"y": dist.Normal(p["alpha"] + p["beta"] * data["x"], p["sigma"])}  # noqa: E731
    return jb.Model(params, likelihood=line), {"x": d["x"], "y": d["y"]}


def arK(d: Data) -> Written:
    order, y = d["K"], d["y"]
    params = {"alpha": dist.Normal(0, 10), "beta": dist.Normal(0, 10, shape=order), "sigma": dist.HalfCauchy(2.5)}
    lagged = np.column_stack([y[order - lag : -lag] for lag in range(1, order + 1)])
    return _linear(params, "beta", "alpha"), {"X": lagged, "y": y[order:]}


def eight_schools_noncentered(d: Data) -> Written:
    effects = lambda p, data: {"theta": p["mu"] + p["tau"] * p["z"]}  # noqa: E731
    return jb.Model(
        {"mu": dist.Normal(0, 5), "tau": dist.HalfCauchy(5), "z": dist.Normal(0, 1, shape=d["J"])},
        likelihood=lambda p, data: {"y": dist.Normal(effects(p, data)["theta"], data["sigma"])},
        derived=effects,
    ), d


def eight_schools_centred(d: Data) -> Written:
    effects = lambda p, data: dist.Normal(p["mu"], p["tau"], shape=d["J"])  # noqa: E731
    return jb.Model(
        {"mu": dist.Normal(0, 5), "tau": dist.HalfCauchy(5), "theta": effects},
        likelihood=lambda p, data: {"y": dist.Normal(p["theta"], data["sigma"])},
    ), d


def garch11(d: Data) -> Written:
    def likelihood(p: Data, data: Data) -> Data:
        def step(variance: Any, shock: Any) -> Any:
            return p["alpha0"] + p["alpha1"] * shock**2 + p["beta1"] * variance, variance

        _, variances = jax.lax.scan(step, data["sigma1"] ** 2, data["y"] - p["mu"])
        return {"y": dist.Normal(p["mu"], jnp.sqrt(variances))}

    params = {"mu": jb.real(), "alpha0": jb.positive(), "alpha1": jb.interval(0, 1)}
    return jb.Model(params | {"beta1": lambda p, data: jb.interval(0, 1 - p["alpha1"])}, likelihood=likelihood), d


def arma11(d: Data) -> Written:
    def likelihood(p: Data, data: Data) -> Data:
        def step(last: Any, y: Any) -> Any:
            expected = p["mu"] + p["phi"] * last[0] + p["theta"] * last[1]
            return (y, y - expected), expected

        return {"y": dist.Normal(jax.lax.scan(step, (p["mu"], 0.0), data["y"])[1], p["sigma"])}

    params = {"mu": dist.Normal(0, 10), "phi": dist.Normal(0, 2), "theta": dist.Normal(0, 2)}
    return jb.Model(params | {"sigma": dist.HalfCauchy(2.5)}, likelihood=likelihood), d


_KERNEL_PRIORS = {"rho": dist.Gamma(25, 4), "alpha": dist.HalfNormal(2)}


def _covariance(p: Data, x: Any, nugget: Any) -> Any:
    return p["alpha"] ** 2 * jnp.exp(-0.5 * ((x[:, None] - x) / p["rho"]) ** 2) + nugget * np.eye(len(x))


def gp_regr(d: Data) -> Written:
    return jb.Model(
        _KERNEL_PRIORS | {"sigma": dist.HalfNormal(1)},
        likelihood=lambda p, data: {"y": dist.MultivariateNormal(0.0, _covariance(p, data["x"], p["sigma"]))},
    ), d


def gp_pois_regr(d: Data) -> Written:
    surface = lambda p, data: {"f": jnp.linalg.cholesky(_covariance(p, data["x"], 1e-10)) @ p["z"]}  # noqa: E731
    return jb.Model(
        _KERNEL_PRIORS | {"z": dist.Normal(0, 1, shape=d["N"])},
        likelihood=lambda p, data: {"k": dist.Poisson(log_rate=surface(p, data)["f"])},
        derived=surface,
    ), d


def low_dim_gauss_mix(d: Data) -> Written:
    return jb.Model(
        {"mu": jb.ordered(2), "sigma": dist.HalfNormal(2, shape=2), "theta": dist.Beta(5, 5)},
        lambda p, data: dist.Normal(0, 2).log_prob(p["mu"]).sum(),
        lambda p, data: {"y": dist.Mixture(jnp.stack([p["theta"], 1 - p["theta"]]), dist.Normal(p["mu"], p["sigma"]))},
    ), d


def hmm_example(d: Data) -> Written:
    def likelihood(p: Data, data: Data) -> Data:
        moves = jnp.stack([p["theta1"], p["theta2"]])
        return {"y": dist.HiddenMarkov(np.ones(2), moves, dist.Normal(p["mu"], 1), shape=data["y"].shape)}

    return jb.Model(
        {"theta1": jb.simplex(2), "theta2": jb.simplex(2), "mu": jb.ordered(2, lower=0)},
        lambda p, data: dist.Normal(np.array([3, 10]), 1).log_prob(p["mu"]).sum(),
        likelihood,
    ), d


def _drive(d: Data, lower: float | None, emission: Callable[[Any, str], dist.Distribution]) -> Written:
    """A chain of two states that each emit two series, summed by the forward algorithm."""

    def log_density(p: Data, data: Data) -> Any:
        seen = emission(p["phi"], "tau").log_prob(data["u"][:, None])
        seen += emission(p["lambda"], "rho").log_prob(data["v"][:, None])
        moves = jnp.log(jnp.stack([p["theta1"], p["theta2"]]))
        step = lambda forward, now: (jax.nn.logsumexp(forward[:, None] + moves, 0) + now, None)  # noqa: E731
        prior = dist.Normal(np.array([0, 3]), 1).log_prob(jnp.stack([p["phi"], p["lambda"]])).sum()
        return prior + jax.nn.logsumexp(jax.lax.scan(step, seen[0], seen[1:])[0])

    params = {"theta1": dist.Dirichlet(d["alpha"][0]), "theta2": dist.Dirichlet(d["alpha"][1])}
    return jb.Model(params | {"phi": jb.ordered(2, lower), "lambda": jb.ordered(2, lower)}, log_density), d


def hmm_drive_0(d: Data) -> Written:
    return _drive(d, 0, lambda rate, spread: dist.Exponential(rate))


def hmm_drive_1(d: Data) -> Written:
    return _drive(d, None, lambda mean, spread: dist.Normal(mean, d[spread]))


def _solve(slope: Callable[[Any, Any], Any], start: Any, times: Any, substeps: int) -> Any:
    """The solution at `times` of an equation that starts at time 0, by the classical Runge-Kutta method."""

    def step(y: Any, span: Any) -> Any:
        t, h = span
        k1 = slope(t, y)
        k2 = slope(t + h / 2, y + h / 2 * k1)
        k3 = slope(t + h / 2, y + h / 2 * k2)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(t + h, y + h * k3))
        return y, y

    widths = jnp.repeat(jnp.diff(times, prepend=0) / substeps, substeps)
    return jax.lax.scan(step, start, (jnp.cumsum(widths) - widths, widths))[1][substeps - 1 :: substeps]


def lotka_volterra(d: Data) -> Written:
    def likelihood(p: Data, data: Data) -> Data:
        birth, predation, death, conversion = p["theta"]
        slope = lambda t, z: z * jnp.stack([birth - predation * z[1], conversion * z[0] - death])  # noqa: E731
        return {
            "y_init": dist.LogNormal(jnp.log(p["z_init"]), p["sigma"]),
            "y": dist.LogNormal(jnp.log(_solve(slope, p["z_init"], data["ts"], 4)), p["sigma"]),
        }

    params = {
        "theta": dist.Truncated(dist.Normal(np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])), 0),
        "z_init": dist.LogNormal(np.log(10), 1, shape=2),
        "sigma": dist.LogNormal(-1, 1, shape=2),
    }
    return jb.Model(params, likelihood=likelihood), d


def one_comp_mm_elim_abs(d: Data) -> Written:
    def likelihood(p: Data, data: Data) -> Data:
        def slope(t: Any, level: Any) -> Any:
            absorbed = data["D"] * p["k_a"] * jnp.exp(-p["k_a"] * t)
            return (absorbed - p["V_m"] * level / (p["K_m"] + level)) / data["V"]

        return {"C_hat": dist.LogNormal(jnp.log(_solve(slope, 0.0, data["times"], 8)), p["sigma"])}

    return jb.Model(dict.fromkeys(("k_a", "K_m", "V_m", "sigma"), dist.HalfCauchy(1)), likelihood=likelihood), d
