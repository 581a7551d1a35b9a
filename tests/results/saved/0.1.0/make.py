"""Made the results in this folder, from simulated data, when run here with release 0.1.0."""

import jaxbugs as jb

short = {"seed": 1, "chains": 2, "progress": False}
jb.sample(jb.from_bugs("ragged.bug"), {"alive": [25, 33, 41]}, draws=1000, **short).save("ragged.nc")
jb.sample(jb.from_bugs("states.bug"), {"y": [0, 2, 1, 0], "total": 14}, draws=30, **short).save("states.nc")
counts = {"kite": {"y": [3, 5, 4], "N": 3}, "owl": {"y": [9, 7], "N": 2}}
jb.sample_batch(jb.from_bugs("counts.bug"), counts, draws=600, output="counts", **short)
