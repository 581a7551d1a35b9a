"""Posteriors with reference draws, from a local clone of posteriordb. The held-out ones are not tuned on."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.comparison import JAX_PEERS, NUTPIE, advantages, compare, require_right
from bench.harness import Settings
from bench.posteriordb import posteriors
from bench.problem import Problem
from bench.report import Report, Row, geometric_mean
from oracles.examples import from_zero
from oracles.monte_carlo import summarise

REPOSITORY, COMMIT = "stan-dev/posteriordb", "28f8d3d"
# Our name, and posteriordb's DATA-MODEL.
TUNED = {
    "earn_height": "earnings-earn_height",
    "logearn_interaction": "earnings-logearn_interaction",
    "kidscore_interaction": "kidiq-kidscore_interaction",
    "kidscore_momhsiq": "kidiq-kidscore_momhsiq",
    "mesquite": "mesquite-mesquite",
    "nes2000": "nes2000-nes",
    "sblri": "sblri-blr",
    "diamonds": "diamonds-diamonds",
    "eight_schools_noncentered": "eight_schools-eight_schools_noncentered",
    "eight_schools_centred": "eight_schools-eight_schools_noncentered",
    "arK": "arK-arK",
    "garch11": "garch-garch11",
    "gp_regr": "gp_pois_regr-gp_regr",
    "hmm_example": "hmm_example-hmm_example",
    "low_dim_gauss_mix": "low_dim_gauss_mix-low_dim_gauss_mix",
    "lotka_volterra": "hudson_lynx_hare-lotka_volterra",
}
HELD_OUT = {
    "kilpisjarvi": "kilpisjarvi_mod-kilpisjarvi",
    "sblrc": "sblrc-blr",
    "logmesquite_logvash": "mesquite-logmesquite_logvash",
    "kidscore_mom_work": "kidiq_with_mom_work-kidscore_mom_work",
    "arma11": "arma-arma11",
    "gp_pois_regr": "gp_pois_regr-gp_pois_regr",
    "hmm_drive_0": "bball_drive_event_0-hmm_drive_0",
    "hmm_drive_1": "bball_drive_event_1-hmm_drive_1",
    "one_comp_mm_elim_abs": "one_comp_mm_elim_abs-one_comp_mm_elim_abs",
}
# A figure, the rivals, and the least geometric mean of jaxbugs's advantage.
_TARGETS = {
    "times sooner to ESS 1000": ("to ESS 1000", JAX_PEERS, 3),
    "ESS/s": ("bulk/s", JAX_PEERS, 2),
    "ESS/gradient, nutpie": ("bulk/1000 grad", NUTPIE[:1], 1),
    "ESS/gradient, low rank": ("bulk/1000 grad", NUTPIE[1:], 1),
}


def _unzipped(folder: Path, name: str) -> Any:
    with zipfile.ZipFile(folder / f"{name}.json.zip") as archive:
        return json.loads(archive.read(f"{name}.json"))


def make_problem(name: str, settings: Settings) -> Problem:
    database, title = settings.clone(REPOSITORY, COMMIT) / "posterior_database", (TUNED | HELD_OUT)[name]
    given = _unzipped(database / "data/data", title.partition("-")[0])
    chains = _unzipped(database / "reference_posteriors/draws/draws", title)
    model, data = getattr(posteriors, name)({key: np.array(value)[()] for key, value in given.items()})
    reference = {from_zero(label): summarise(np.array([chain[label] for chain in chains])) for label in chains[0]}
    return Problem(model, data, reference)


def judge(rows: list[Row], report: Report) -> None:
    ratios = {title: advantages(rows, figure, rivals) for title, (figure, rivals, _) in _TARGETS.items()}
    if models := dict.fromkeys(model for each in ratios.values() for model in each):
        report.say("\nHow many times better jaxbugs is than the best rival that got the model right:")
        report.table([{"model": m} | {title: each[m] for title, each in ratios.items() if m in each} for m in models])
    require_right(rows, report)
    for title, each in ratios.items():
        if each:
            report.target(f"{title}, geometric mean", geometric_mean(each.values()), least=_TARGETS[title][2])
    if times := ratios["times sooner to ESS 1000"]:
        report.target("times sooner to ESS 1000, least", min(times.values()), least=1)


def run(settings: Settings, report: Report) -> None:
    settings.clone(REPOSITORY, COMMIT)
    for title, names in (("Tuned on", TUNED), ("Held out", HELD_OUT)):
        report.say(f"\n{title}")
        if rows := compare(__name__, names, ("jaxbugs", *JAX_PEERS, *NUTPIE), settings, report):
            judge(rows, report)
