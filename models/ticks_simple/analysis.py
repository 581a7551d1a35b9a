"""One rate for the flock reproduces the mean count, but not its spread."""

from pathlib import Path

import matplotlib.pyplot as plt

import jaxbugs as jb
from jaxbugs import checks, plots

HERE = Path(__file__).parent
fit = jb.sample(jb.load_model(HERE), jb.read_data(HERE / "data.json"), seed=1)
print(fit)

p_values = {
    "mean": checks.p_value(fit, "mean"),
    "cv": checks.p_value(fit, "cv"),
    "fit": checks.p_value(fit, "sum_of_squares"),
}
print(*p_values.values(), checks.compare({"ticks": fit}).T, sep="\n")
plots.p_value(p_values["cv"])
plt.savefig("ticks_simple.png")
