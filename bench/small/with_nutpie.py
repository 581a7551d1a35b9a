import json
import sys
from pathlib import Path

import arviz
import numpy as np
import nutpie
import pymc as pm

data = json.loads(Path(sys.argv[1]).read_text())
with pm.Model() as model:
    alpha, beta = pm.Flat("alpha"), pm.Flat("beta")
    gamma, sigma = pm.Uniform("gamma", 0.5, 1), pm.Uniform("sigma", 0.01, 100)
    pm.Normal("y", alpha - beta * gamma ** np.array(data["x"]), sigma, observed=data["y"])

trace = nutpie.sample(nutpie.compile_pymc_model(model), draws=1000, chains=4, seed=int(sys.argv[2]), progress_bar=False)
print(arviz.summary(trace, var_names=["alpha", "beta", "gamma", "sigma"]))
print(float(trace.posterior["gamma"].mean()))
