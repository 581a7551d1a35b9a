import json
import sys
from pathlib import Path

import jaxbugs as jb
from jaxbugs import dist

model = jb.Model(
    params={"alpha": dist.Flat(), "beta": dist.Flat(), "gamma": dist.Uniform(0.5, 1), "sigma": dist.Uniform(0.01, 100)},
    likelihood=lambda p, data: {"y": dist.Normal(p["alpha"] - p["beta"] * p["gamma"] ** data["x"], p["sigma"])},
)
fit = jb.sample(model, json.loads(Path(sys.argv[1]).read_text()), draws=1000, seed=int(sys.argv[2]))
print(fit.summary())
print(fit.draws["gamma"].mean())
