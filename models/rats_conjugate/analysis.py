"""The closed-form predictive of a conjugate regression beside the simulated one, for three designs."""

from pathlib import Path

import numpy as np

import jaxbugs as jb
from jaxbugs import checks

HERE = Path(__file__).parent
model, data = jb.load_model(HERE), jb.read_data(HERE / "data.json")
ages, new_age = data["A"][:, 1:] + 22, data["A.new"][1:] + 22
tight = {"a": 1 / 122.5, "b": 0.05}
designs = {
    "as_in_tutorial_no_intercept": data | tight | {"A": ages, "A.new": new_age, "d": 1},
    "intercept_added_prior_unchanged": data | tight,
    "intercept_and_vague_prior": data,
}
fits, exact = {}, {}
for name, design in designs.items():
    rows, new, a = design["A"], design["A.new"], design["a"]
    covariance = np.linalg.inv(a * rows.T @ rows + design["b"] * np.eye(design["d"]))
    exact[name] = a * new @ covariance @ rows.T @ design["y"], np.sqrt(1 / a + new @ covariance @ new)
    fits[name] = jb.sample(model, design, seed=1)
    simulated = checks.predict(fits[name], {"A": new})
    print(f"{name}: exact {exact[name][0]:.1f} (sd {exact[name][1]:.2f}),", end=" ")
    print(f"simulated {simulated.mean[0]:.1f} (sd {simulated.sd[0]:.2f})")
