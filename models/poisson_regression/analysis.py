"""How much the answer depends on what is done with counts that are not whole."""

from pathlib import Path

import numpy as np
import pandas as pd

import jaxbugs as jb

HERE = Path(__file__).parent
model, data = jb.load_model(HERE), jb.read_data(HERE / "data.json")
versions = {"as_given": data["y"], "y_rounded_down": np.floor(data["y"]), "y_rounded_to_nearest": np.round(data["y"])}
fits = {name: jb.sample(model, data | {"y": y}, seed=1) for name, y in versions.items()}
print(pd.concat({name: fit.summary() for name, fit in fits.items()}))
