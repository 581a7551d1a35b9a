"""Runs a jaxpr in NumPy. XLA takes about a second to compile a small program, which then runs for microseconds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn
from scipy import special

from jaxbugs.model.walker import Evaluator, Interpreter, scan_operands, while_operands


def _broadcast_in_dim(array: np.ndarray, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, array.shape, strict=True))
    return np.broadcast_to(array.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(array: np.ndarray, *, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


def _pad(array: np.ndarray, filler: np.ndarray, *, padding_config: Any) -> np.ndarray:
    """Each axis has cells added below, above and between its own. A negative number takes cells away."""
    for axis, (below, above, between) in enumerate(padding_config):
        places = below + np.arange(array.shape[axis]) * (between + 1)
        size = below + above + array.shape[axis] + between * max(array.shape[axis] - 1, 0)
        is_kept = (places >= 0) & (places < size)
        source = np.moveaxis(array, axis, 0)
        padded = np.full((size, *source.shape[1:]), filler)
        padded[places[is_kept]] = source[is_kept]
        array = np.moveaxis(padded, 0, axis)
    return array


def _dot_general(left: np.ndarray, right: np.ndarray, *, dimension_numbers: Any, **_: Any) -> np.ndarray:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left_axes = list(range(left.ndim))
    shared = dict(zip([*right_summed, *right_batch], [*left_summed, *left_batch], strict=True))
    right_axes = [shared.get(axis, left.ndim + axis) for axis in range(right.ndim)]
    free = [axis for axis in left_axes + right_axes if axis not in shared.values()]
    return np.einsum(left, left_axes, right, right_axes, [*left_batch, *free])


def _window_cells(
    shape: Sequence[int], starts: np.ndarray, windows: Sequence[int], numbers: Any
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Where each cell of a gather's output, or of a scatter's updates, lies in the operand, by XLA's rules.

    `shape` is the operand's and `windows` the output's. Returns the index, with each window moved inside the operand,
    and whether it was inside already.
    """
    window_axes, collapsed, started, operand_batch, starts_batch = numbers
    grid = np.indices(windows, sparse=True)
    batch = [grid[axis] for axis in range(len(windows)) if axis not in window_axes]
    spanned = [axis for axis in range(len(shape)) if axis not in (*collapsed, *operand_batch)]
    window_axis_of = dict(zip(spanned, window_axes, strict=True))
    index = [grid[window_axis_of[axis]] if axis in spanned else 0 for axis in range(len(shape))]
    for axis, starts_axis in zip(operand_batch, starts_batch, strict=True):
        index[axis] = batch[starts_axis]
    is_inside = np.ones(windows, bool)
    for place, axis in enumerate(started):
        start = starts[(*batch, place)].astype(int)
        length = windows[window_axis_of[axis]] if axis in spanned else 1
        moved = np.clip(start, 0, shape[axis] - length)
        is_inside &= moved == start
        index[axis] = index[axis] + moved
    return tuple(np.broadcast_to(part, windows) for part in index), is_inside


def _gather(equation: JaxprEqn, array: np.ndarray, starts: np.ndarray) -> np.ndarray:
    params = equation.params
    index, is_inside = _window_cells(array.shape, starts, equation.outvars[0].aval.shape, params["dimension_numbers"])
    if params["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP:
        return np.where(is_inside, array[index], params["fill_value"])
    return array[index]


def _scatter_add(array: np.ndarray, starts: np.ndarray, updates: np.ndarray, **params: Any) -> np.ndarray:
    index, is_inside = _window_cells(array.shape, starts, updates.shape, params["dimension_numbers"])
    total = array.copy()
    is_clipped = params["mode"] == jax.lax.GatherScatterMode.CLIP
    np.add.at(total, index, np.where(is_inside | is_clipped, updates, 0))
    return total


def _divide(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left / right if left.dtype.kind == "f" else np.trunc(left / right)


def _cumulative_sum(array: np.ndarray, *, axis: int, reverse: bool) -> np.ndarray:
    return np.flip(np.flip(array, axis).cumsum(axis), axis) if reverse else array.cumsum(axis)


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays, **_: function(*arrays)


def _reduction(function: np.ufunc) -> Callable[..., Any]:
    return lambda array, *, axes, **_: function.reduce(array, tuple(axes))


_NUMPY_NAMES = {
    **{name: name for name in ("abs", "add", "atan", "ceil", "cos", "exp", "expm1", "floor", "log", "log1p")},
    **{name: name for name in ("pow", "sign", "sin", "sqrt", "square", "tanh")},
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    "neg": "negative",
    "max": "maximum",
    "min": "minimum",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "not": "invert",
    "is_finite": "isfinite",
    "shift_right_logical": "right_shift",
    "convert_element_type": "asarray",
    "stop_gradient": "asarray",
    "copy": "asarray",
}
_SCIPY_NAMES = {"lgamma": "gammaln", "digamma": "psi", "erf": "erf", "erfc": "erfc", "logistic": "expit"}
_SCIPY_NAMES |= {"erf_inv": "erfinv", "igamma": "gammainc", "igammac": "gammaincc"}
_SCIPY_NAMES |= {"regularized_incomplete_beta": "betainc"}
_REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_REDUCTIONS |= {"and": np.bitwise_and, "or": np.bitwise_or}
_RULES: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(getattr(np, own)) for name, own in _NUMPY_NAMES.items()},
    **{name: _elementwise(getattr(special, own)) for name, own in _SCIPY_NAMES.items()},
    **{f"reduce_{name}": _reduction(function) for name, function in _REDUCTIONS.items()},
    "div": _elementwise(_divide),
    "clamp": _elementwise(lambda lower, array, upper: np.minimum(np.maximum(array, lower), upper)),
    "select_n": _elementwise(lambda which, *cases: np.choose(which, cases)),
    "polynomial": _elementwise(lambda x, *terms: functools.reduce(lambda total, term: total * x + term, terms[::-1])),
    "integer_pow": lambda array, *, y: array**y,
    "bitcast_convert_type": lambda array, *, new_dtype: array.copy().view(new_dtype),
    "iota": lambda *, shape, dimension, **_: np.indices(shape)[dimension],
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": lambda array, *, new_sizes, dimensions, **_: array.transpose(dimensions or range(array.ndim)).reshape(
        new_sizes
    ),
    "squeeze": lambda array, *, dimensions: array.squeeze(tuple(dimensions)),
    "transpose": lambda array, *, permutation: array.transpose(permutation),
    "rev": lambda array, *, dimensions: np.flip(array, tuple(dimensions)),
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "split": lambda array, *, sizes, axis: np.split(array, np.cumsum(sizes)[:-1], axis),
    "cumsum": _cumulative_sum,
    "dot_general": _dot_general,
    "scatter-add": _scatter_add,
}


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _typed(value: Any, atom: Any) -> Any:
    if _is_key(value):
        return value
    array = np.asarray(value).astype(atom.aval.dtype, copy=False)
    assert array.shape == atom.aval.shape, f"{array.shape} stands for {atom.aval}"
    return array


class InNumpy(Interpreter[Any]):
    """An operation that has no rule here, such as a factorisation, is left to JAX, which compiles it once a shape.

    Random numbers come from NumPy, whatever the key.
    """

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def constant(self, value: Any, atom: Any) -> Any:
        return _typed(value, atom)

    def equation(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            outputs = self._outputs(equation, operands)
            return [_typed(output, atom) for output, atom in zip(outputs, equation.outvars, strict=True)]

    def _outputs(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name == "random_bits":
            wanted = equation.outvars[0].aval
            return [self.random.integers(np.iinfo(wanted.dtype).max, size=wanted.shape, dtype=wanted.dtype)]
        if name == "random_gamma":
            draws = self.random.gamma(np.abs(operands[1]))
            return [np.log(draws) if equation.params["log_space"] else draws]
        if name == "cond":
            return self.run(equation.params["branches"][int(operands[0])], operands[1:])
        if name == "while":
            return self._while(equation, operands)
        if name == "scan" and equation.params["length"]:
            return self._scan(equation, operands)
        if (name not in _RULES and name != "gather") or any(map(_is_key, operands)):
            return Evaluator().step(equation, operands)
        if name == "gather":
            return [_gather(equation, *operands)]
        outputs = _RULES[name](*operands, **equation.params)
        return outputs if equation.primitive.multiple_results else [outputs]

    def _while(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        tested, fixed, carry = while_operands(equation, operands)
        while self.run(equation.params["cond_jaxpr"], [*tested, *carry])[0]:
            carry = self.run(equation.params["body_jaxpr"], [*fixed, *carry])
        return carry

    def _scan(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        fixed, carry, scanned = scan_operands(equation, operands)
        turns = range(equation.params["length"])
        rows = {}
        for turn in reversed(turns) if equation.params["reverse"] else turns:
            outputs = self.run(equation.params["jaxpr"], [*fixed, *carry, *(array[turn, ...] for array in scanned)])
            rows[turn] = outputs[len(carry) :]
            carry = outputs[: len(carry)]
        return [*carry, *map(np.stack, zip(*(rows[turn] for turn in turns), strict=True))]


def in_numpy(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """The function, traced once by JAX, for arguments with the shapes of these."""
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)

    def run(*arguments: Any) -> Any:
        return jax.tree.unflatten(jax.tree.structure(shapes), InNumpy().run(jaxpr, jax.tree.leaves(arguments)))

    return run
