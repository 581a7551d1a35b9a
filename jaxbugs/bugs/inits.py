"""Values that are given by node, as the blocks that the sampler holds."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbugs.bugs.lowering.names import Output
from jaxbugs.bugs.lowering.target import Target
from jaxbugs.errors import InputError, listing
from jaxbugs.model.supports import Shape
from jaxbugs.model.values import Data, as_array, require_numbers


@dataclass(frozen=True)
class Translator:
    """Nodes that are not sampled need no inits, and NA leaves a value open."""

    shapes: Mapping[str, Shape]  # of the variables
    blocks: Mapping[str, tuple[str, np.ndarray]]  # the variable and the cells of each

    def __call__(self, inits: Mapping[str, Any], /) -> Data:
        unused = [name for name in inits if name not in self.shapes and not name.startswith(".RNG")]
        if unused:
            warnings.warn(f"The inits of {listing(unused)} are not used: the model has no such node.", stacklevel=2)
        picked = {
            block: values_of(inits, name, self.shapes[name], cells) for block, (name, cells) in self.blocks.items()
        }
        return {block: values for block, values in picked.items() if not np.isnan(values).all()}


def translator_of(target: Target) -> Translator:
    nodes = target.nodes
    blocks = {own.name: (own.piece.variable.name, own.cells) for own in nodes.parameters if not own.is_sorted}
    for latent, block in nodes.blocks.items():
        if (Output.UPDATED, block.name) in target.outputs:
            blocks[str(block.name)] = latent.piece.variable.name, latent.cells
    return Translator({name: variable.shape for name, variable in target.roles.graph.layout.variables.items()}, blocks)


def values_of(given: Mapping[str, Any], name: str, shape: Shape, cells: np.ndarray) -> np.ndarray:
    """Of these cells of a variable; NaN where none is given. One number stands for every cell."""
    array = require_numbers(name, as_array(name, given.get(name, np.nan))).astype(float)
    if array.size == 1:
        return np.full(cells.shape, array.item())
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(f"The values given for {name!r} have shape {array.shape}, but the node has {shape}.")
    return np.asarray(array.ravel()[cells])
