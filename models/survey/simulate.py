"""Writes survey.csv: simulated counts of six water birds, on ten visits to each of eight sites."""

from pathlib import Path

import numpy as np
import pandas as pd

# The log mean, the slope on wind, the sd between sites, and the negative binomial's size.
SPECIES = {
    "Coot": (2.4, -0.1, 0.6, 1.5),
    "Grèbe huppé": (1.2, -0.6, 0.5, 1000),
    "Heron": (0.3, 0.0, 0.05, 1000),
    "Mallard": (2.8, -0.3, 0.4, 2.0),
    "Teal": (1.5, 0.4, 0.8, 0.8),
    "Tern": (0.8, 0.6, 0.3, 1000),
}
SITES = ("Alder Pool", "Broad Water", "Étang Noir", "Fen End", "Long Reach", "Mill Pond", "Oxbow", "Reed Bay")

random = np.random.default_rng(2024)
site, wind = np.repeat(np.arange(8), 10), random.uniform(-2, 2, 80).round(1)
tables = []
for species, (level, slope, spread, size) in SPECIES.items():
    mean = np.exp(random.normal(level, spread, 8)[site] + slope * wind)
    counts = pd.Series(random.negative_binomial(size, size / (size + mean)), dtype="Int64")
    counts[[17, 52]] = pd.NA  # two visits were rained off
    tables.append(pd.DataFrame({"species": species, "site": np.take(SITES, site), "wind": wind, "count": counts}))
pd.concat(tables).to_csv(Path(__file__).with_name("survey.csv"), index=False, lineterminator="\n")
