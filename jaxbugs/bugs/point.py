"""The terms of the compiled density at one point."""

from typing import Any

import jax
import numpy as np

from jaxbugs.bugs.likelihood import term_of
from jaxbugs.bugs.program import finish
from jaxbugs.bugs.roles import Role
from jaxbugs.bugs.target import Target
from jaxbugs.model.model import SAMPLED, SUMMED
from jaxbugs.model.values import Data


def deviance_at(target: Target, state: Data) -> float:
    def pick(name: str, cells: np.ndarray) -> np.ndarray:
        return np.asarray(state[name], float).ravel()[cells]

    values: dict[str, Any] = {}
    for name, piece in target.parameters.items():
        cells = target.laws[piece].cells_of(piece)
        values[name] = pick(
            piece.variable.name, cells[~piece.variable.known[cells]] if piece.role == Role.PARTIAL else cells
        )
    for name, group in ((SUMMED, target.summed), (SAMPLED, target.sampled)):
        if group.count:
            values[name] = np.concatenate([pick(own.piece.variable.name, own.cells) for own in group.latents], None)
    observed = [piece for piece in target.laws if piece.role in (Role.OBSERVED, Role.PARTIAL)]
    terms = {place: term_of(piece, target.laws[piece], target.cells, False) for place, piece in enumerate(observed)}
    program, constants = finish(terms)
    lowered = jax.jit(lambda arrays: program.run(arrays.__getitem__)).lower(constants | values)
    results = lowered.compile({"xla_backend_optimization_level": 0})(constants | values)
    return -2 * float(sum(np.sum(np.asarray(result)) for result in results.values()))
