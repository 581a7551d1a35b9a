"""Normal regression with known precisions: `a` for the noise and `b` for each weight."""

import jaxbugs as jb
from jaxbugs import dist


def prediction(p, data, key):
    mean = data["A.new"] @ p["w"]
    return {"mu.new": mean, "y.new": dist.Normal(mean, data["a"] ** -0.5).sample(key)}


model = jb.Model(
    params={"w": lambda p, data: dist.Normal(0, data["b"] ** -0.5, shape=data["d"])},
    likelihood=lambda p, data: {"y": dist.Normal(data["A"] @ p["w"], data["a"] ** -0.5)},
    derived=prediction,
)
