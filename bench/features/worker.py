"""Times each feature through Python, twice. Arguments: output path, and a folder made by `write_study`."""

import io
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxbugs as jb
from jaxbugs import checks, plots
from oracles.jags import r_dump

MODEL = """model {
  for (k in 1:3) { b[k] ~ dnorm(0, 0.1) }
  sd ~ dunif(0, 3)
  size ~ dgamma(2, 0.5)
  for (j in 1:max(site)) { u[j] ~ dnorm(b[1], 1 / sd^2) }
  for (i in 1:length(y)) {
    log(mu[i]) <- u[site[i]] + b[2] * rain[i] + b[3] * rain[i]^2
    y[i] ~ dnegbin(size / (size + mu[i]), size)
  }
}
"""


def write_study(folder: Path, rows: int, sites: int) -> None:
    """Simulated overdispersed counts at named sites, in each format."""
    random = np.random.default_rng(rows)
    site, rain = random.permutation(rows) % sites, random.normal(size=rows).round(3)
    mean = np.exp(random.normal(1, 0.6, sites)[site] + 0.3 * rain - 0.1 * rain**2)
    table = pd.DataFrame({"site": site + 1, "rain": rain, "y": random.negative_binomial(3, 3 / (3 + mean))})
    (folder / "model.bug").write_text(MODEL)
    (folder / "data.R").write_text(r_dump(dict(table.items())))
    (folder / "data.json").write_text(pd.Series(table.to_dict("list")).to_json())
    table.assign(site=[f"site {number}" for number in site], year=np.arange(rows) // sites % 4).to_csv(
        folder / "data.csv", index=False
    )


def time_features(folder: Path) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def timed(name: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        for _ in range(2):
            began, result = time.perf_counter(), work(*arguments, **options)
            times.setdefault(name, []).append(time.perf_counter() - began)
        return result

    def drawn(plot: Callable[..., Any], subject: Any) -> None:
        np.ravel(plot(subject))[0].figure.savefig(io.BytesIO(), format="png")
        plt.close("all")

    model = timed("parse", jb.from_bugs, folder / "model.bug")
    for ending in ("R", "json", "csv"):
        data = timed(f"read {ending}", jb.read_data, folder / f"data.{ending}")
    timed("bind", model.bind, data)
    explained = timed("explain", jb.explain, model, data)
    fit = timed("sample", jb.sample, model, data, seed=1)
    for kernel in ("nuts", "hmc", "slice"):
        timed(f"{kernel}, 100 transitions", jb.sample, model, data, seed=1, kernel=kernel, warmup=50, draws=50)
    timed("extend by 100", fit.extend, 100)
    timed("summary", fit.summary, hdi=0.9)
    timed("save", fit.save, folder / "python.nc", overwrite=True)
    timed("load", jb.load, folder / "python.nc", model)
    timed("to_arviz", fit.to_arviz)
    timed("to_coda", fit.to_coda, folder / "coda", overwrite=True)
    timed("derive", checks.derive, fit, lambda p, data: {"peak": -p["b"][1] / p["b"][2] / 2})
    timed("prior_predictive", checks.prior_predictive, model, data, draws=200)
    timed("replicate", checks.replicate, fit, draws=50)
    for name in ("dic", "waic", "loo", "predictive_loss"):
        timed(name, getattr(checks, name), fit)
    results = {
        "p_value": timed("p_value", checks.p_value, fit, "freeman_tukey"),
        "accuracy": timed("accuracy", checks.accuracy, fit),
        "bands": timed("predict", checks.predict, fit, {"rain": np.linspace(-2, 2, 50), "site": "site 1"}),
        "comparison": timed("compare", checks.compare, {"only": fit}),
        "graph": explained,
    }
    timed("review", checks.review, fit)
    for name in (name for name in plots.__all__ if name != "report"):
        timed(f"plot {name}", drawn, getattr(plots, name), results.get(name, fit))
    timed("report", plots.report, fit, folder / "python.html", overwrite=True)
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    np.savez(sys.argv[1], **time_features(Path(sys.argv[2])))
