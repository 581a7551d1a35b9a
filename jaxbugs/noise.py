"""Counter-based random numbers for the sampler's inner loops: SplitMix64 (Steele, Lea and Flood, 2014).

`jax.random`'s generator adds a third to the time that a small model takes to compile. Here each number is a hash of
a seed and a counter, so draws do not depend on how a run is cut into calls.
"""

import functools
import hashlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbugs.model.special import namespace

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream(seed: int, name: str) -> np.random.Generator:
    """The source of all of one data set's randomness."""
    return np.random.default_rng([seed, *np.frombuffer(hashlib.sha256(name.encode()).digest(), np.uint32).tolist()])


def new_seeds(generator: np.random.Generator, count: int) -> np.ndarray:
    return generator.integers(0, 2**64, count, dtype=np.uint64)


def branch(seed: Any, counter: ArrayLike) -> Any:
    """A new seed for each counter: in NumPy for seeds on the host, and in JAX for traced ones."""
    bits = seed + namespace(seed, counter).asarray(counter).astype(np.uint64) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@functools.partial(jax.jit, inline=True)
def uniform(seed: Array, counter: Array) -> Array:
    """Strictly between 0 and 1."""
    return ((branch(seed, counter) >> np.uint64(12)).astype(np.int64).astype(float) + 0.5) * 2.0**-52


def normals(seed: Array, size: int) -> Array:
    """By Box and Muller's method, from the negative counters."""
    counters = -2 * lax.iota(np.int64, size)
    return lax.sqrt(-2 * lax.log(uniform(seed, counters - 1))) * lax.cos(np.pi * uniform(seed, counters - 2))


def as_key(seed: Array) -> Array:
    halves = jnp.stack([seed >> np.uint64(32), seed]).astype(np.uint32)
    return jax.random.wrap_key_data(halves, impl="threefry2x32")
