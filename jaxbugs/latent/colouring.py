"""Colours discrete states so that no factor holds two of one colour."""

import numpy as np
from scipy import sparse


def colour(scope: sparse.csr_array) -> np.ndarray:
    """(state,), from a matrix (factor, state) of which factors hold which states. Each takes the first free colour."""
    shared = scope[np.diff(scope.indptr) > 1].tocsc()
    factors = shared.indices.tolist()
    starts = shared.indptr.tolist()
    taken = [0] * shared.shape[0]  # each factor's colours so far, as the bits of an integer
    colours = np.zeros(scope.shape[1], np.int32)
    for state in np.flatnonzero(np.diff(shared.indptr)).tolist():
        own_factors = factors[starts[state] : starts[state + 1]]
        forbidden = 0
        for factor in own_factors:
            forbidden |= taken[factor]
        lowest_free_bit = ~forbidden & (forbidden + 1)
        for factor in own_factors:
            taken[factor] |= lowest_free_bit
        colours[state] = lowest_free_bit.bit_length() - 1
    return colours
