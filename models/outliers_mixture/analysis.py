"""Four lines through the same points: least squares, Huber, the mixture and Student t."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbugs as jb
from jaxbugs import checks, dist

HERE = Path(__file__).parent
data = jb.read_data(HERE / "data.json")
mixture, student = (jb.load_model(HERE.parent / name) for name in ("outliers_mixture", "outliers_t"))
normal = jb.Model(
    params={"theta0": dist.Flat(), "theta1": dist.Flat()},
    likelihood=lambda p, data: {"y": dist.Normal(p["theta0"] + p["theta1"] * data["x"], data["e"])},
)
fit, huber = jb.sample(mixture, data, seed=1), checks.huber(normal, data, delta=3)
lines = {
    "least squares": checks.maximum_likelihood(normal, data | {"e": 1.0}).values,
    "Huber": huber.values,
    "mixture": fit.summary()["mean"],
    "Student t": jb.sample(student, data, seed=1).summary()["mean"],
}
wide = 2 - 3 * fit.draws["g"].mean((0, 1))  # the probability of the wide component, as g has a uniform prior
outliers = np.flatnonzero(wide > 0.5)
print("Outliers, counting from 1:", outliers + 1)

plt.errorbar(data["x"], data["y"], data["e"], fmt="k.")
plt.plot(data["x"][outliers], data["y"][outliers], "ro", markersize=14, fillstyle="none")
for name, line in lines.items():
    print(f"{name}: {line['theta0']:.2f} + {line['theta1']:.4f} x")
    plt.plot([0, 100], line["theta0"] + line["theta1"] * np.array([0, 100]), label=name)
plt.legend()
plt.savefig("outliers_mixture.png")
