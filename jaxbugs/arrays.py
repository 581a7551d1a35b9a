"""The type of an array that may be on the host or traced."""

import jax
import numpy as np

type AnyArray = np.ndarray | jax.Array
