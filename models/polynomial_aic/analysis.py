"""AIC chooses a degree; ten data sets show bias falling and variance rising with it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks

HERE = Path(__file__).parent
model, sets = jb.load_model(HERE), jb.read_data(HERE / "ten_data_sets.json")
x, degrees = sets["x"], range(1, 6)
estimates = [
    {degree: checks.maximum_likelihood(model, {"x": x, "y": y, "degree": degree}) for degree in degrees}
    for y in sets["y"]
]
tables = [checks.compare(by_degree).sort_index() for by_degree in estimates]
tests = [[checks.likelihood_ratio(each[degree], each[degree + 1]) for degree in degrees[:-1]] for each in estimates]
print(tables[0], *tests[0], sep="\n")
print("Best degree in each data set:", [int(table["aic"].idxmin()) for table in tables])

truth = np.exp((x - 0.3) ** 2) - 1  # with noise of sd 0.1
curves = np.array([[each[degree].predict() for each in estimates] for degree in degrees])
squared_bias = [
    checks.maximum_likelihood(model, {"x": x, "y": truth, "degree": d}).values["log.sigma"] for d in degrees
]
squared_bias, variance = np.exp(2 * np.array(squared_bias)), curves.var(1, ddof=1).mean(1)

_, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
for ax, degree, fitted in zip(axes.flat, degrees, curves, strict=False):
    ax.plot(x, fitted.T, color="C0", alpha=0.5)
    ax.plot(x, truth, "k")
    ax.set_title(f"degree {degree}")
axes[1, 2].plot(degrees, np.column_stack([squared_bias, variance]), "o-", label=["squared bias", "variance"])
axes[1, 2].set_xlabel("degree")
axes[1, 2].legend()
plt.savefig("polynomial_aic.png")
