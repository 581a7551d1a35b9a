"""45 public BUGS examples, unedited, against JAGS's answers in manifest.json and against its speed."""

import json
from pathlib import Path

import jaxbugs as jb
from bench.comparison import advantages, compare, require_right
from bench.harness import Settings
from bench.long_runs import long_run
from bench.problem import JagsJob, Problem
from bench.report import Report, geometric_mean

HERE = Path(__file__).parent
MANIFEST = {entry["name"]: entry for entry in json.loads((HERE / "manifest.json").read_text("utf-8"))}
LONGER = 30  # times the manifest's run, where that had not converged


def make_problem(name: str, settings: Settings) -> Problem:
    entry = MANIFEST[name]
    folder, recorded = settings.clone(entry["repo"], entry["commit"]), entry["jags"]
    data = jb.read_data(*(folder / path for path in entry["data"]))
    inits = jb.read_inits(folder / entry["inits"]) if entry["inits"] else []
    text = (folder / entry["model"]).read_text("utf-8")
    job = JagsJob(text, inits[0] if inits else None, recorded["burn_in"], recorded["iterations"])
    nodes, dropped = entry["nodes"], recorded["dropped_nodes"]
    if recorded["status"] == "not_converged":
        longer = job._replace(burn_in=LONGER * job.burn_in, iterations=LONGER * job.iterations)
        nodes, dropped = long_run(HERE / f"{name}.json", longer, data, [*nodes, *dropped]), []
    return Problem(jb.from_bugs(text), data, nodes, also_timed=dropped, inits=inits, jags=job)


def run(settings: Settings, report: Report) -> None:
    for name in settings.only or MANIFEST:
        make_problem(name, settings)  # a missing clone or reference is dealt with before any timing
    rows = compare(__name__, MANIFEST, ("jaxbugs", "jags:glm"), settings, report)
    require_right(rows, report)
    rates, times = (advantages(rows, figure, ["jags:glm"]) for figure in ("bulk/s", "to ESS 1000"))
    report.table([{"model": name, "ESS/s over JAGS": rates[name], "times sooner": times[name]} for name in rates])
    report.target("ESS/s over JAGS's, geometric mean", geometric_mean(rates.values()), least=5)
    slow = [row["model"] for row in rows if row["engine"] == "jags:glm" and row.get("to ESS 1000", 0) > 5]
    report.target(
        "models where JAGS needs over 5 s and is faster", sum(times.get(name, 0) < 1 for name in slow), most=0
    )
