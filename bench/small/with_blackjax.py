import json
import sys
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.base import get_filter_adapt_info_fn

jax.config.update("jax_enable_x64", True)
data = json.loads(Path(sys.argv[1]).read_text())
x, y = np.array(data["x"]), np.array(data["y"])


def constrain(z):
    return z[..., 0], z[..., 1], 0.5 + 0.5 * jax.nn.sigmoid(z[..., 2]), 0.01 + 99.99 * jax.nn.sigmoid(z[..., 3])


def log_density(z):
    alpha, beta, gamma, sigma = constrain(z)
    jacobian = jnp.sum(jax.nn.log_sigmoid(z[2:]) + jax.nn.log_sigmoid(-z[2:]))
    return jacobian - 0.5 * jnp.sum(((y - alpha + beta * gamma**x) / sigma) ** 2) - y.size * jnp.log(sigma)


def chain(key):
    start_key, warmup_key, sampling_key = jax.random.split(key, 3)
    warmup = blackjax.window_adaptation(blackjax.nuts, log_density, adaptation_info_fn=get_filter_adapt_info_fn())
    (state, tuned), _ = warmup.run(warmup_key, jax.random.uniform(start_key, (4,), minval=-2, maxval=2), 1000)
    kernel = blackjax.nuts(log_density, **tuned)

    def step(state, key):
        state, _ = kernel.step(key, state)
        return state, state.position

    return jax.lax.scan(step, state, jax.random.split(sampling_key, 1000))[1]


@jax.jit
def run(seed):
    draws = jnp.stack(constrain(jax.lax.map(chain, jax.random.split(jax.random.key(seed), 4))), -1)
    return draws, blackjax.ess(draws), blackjax.rhat(draws)


draws, ess, rhat = map(np.asarray, run(int(sys.argv[2])))
print(
    np.column_stack(
        [draws.mean((0, 1)), draws.std((0, 1)), *np.quantile(draws, [0.025, 0.5, 0.975], (0, 1)), ess, rhat]
    )
)
print(draws[..., 2].mean())
