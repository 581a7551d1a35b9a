"""Digests of traced programs: equal only if they compute the same, and the same in every process."""

import functools
import hashlib
import itertools
import pickle
import sys
import sysconfig
import types
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxbugs.model.walker import CUSTOM_RULES, JAX_SOURCE, OWN_SOURCE, Atom, Interpreter, called_jaxpr

_LIBRARIES = (OWN_SOURCE, JAX_SOURCE, *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def digest(jaxpr: Jaxpr, labels: Sequence[str]) -> str:
    """A hash of the equations and constants. Inputs are known by their labels, so unused ones do not count.

    A derivative rule is no part of a jaxpr. To cover one, take the digest of the derivative too.
    """
    transcript = _Transcript()
    inputs = [f"{label} {variable.aval}" for label, variable in zip(labels, jaxpr.invars, strict=True)]
    transcript.write(transcript.run(jaxpr, inputs))
    return transcript.hash.hexdigest()


def describe_operation(equation: JaxprEqn) -> str:
    """What an equation does to its operands."""
    if equation.primitive.name in CUSTOM_RULES:
        return describe(called_jaxpr(equation))
    return equation.primitive.name + describe(equation.params)


class _Transcript(Interpreter[str]):
    """Writes each equation into a hash, with its outputs numbered in order."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._numbers = itertools.count()

    def write(self, words: list[str]) -> None:
        self.hash.update(repr(words).encode())

    def constant(self, value: Array, atom: Atom) -> str:
        return f"{atom.aval} {describe(value)}"

    def step(self, equation: JaxprEqn, operands: list[str]) -> list[str]:
        outputs = [f"{next(self._numbers)} {variable.aval}" for variable in equation.outvars]
        self.write([describe_operation(equation), *operands, *outputs])
        return outputs


def describe(value: Any, within: tuple[int, ...] = ()) -> str:
    """Text that stands for a constant, a parameter of an equation or a callback, by content and not by address.

    `within` holds the ids of the objects that contain this one, to cut cycles.
    """
    if value is None or isinstance(value, str | bytes | int | float | np.dtype):
        return repr(value)
    if id(value) in within:
        return f"cycle {within.index(id(value))}"
    part = functools.partial(describe, within=(*within, id(value)))
    if isinstance(value, Jaxpr):
        return digest(value, [f"input {place}" for place in range(len(value.invars))])
    if isinstance(value, jax.core.Tracer):
        return str(value.aval)
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return _describe_array(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(part, value))})"
    if isinstance(value, set | frozenset):
        return repr(sorted(map(part, value)))
    if isinstance(value, Mapping):
        return repr([(part(key), part(item)) for key, item in value.items()])
    if isinstance(value, types.ModuleType):
        return value.__name__
    return type(value).__qualname__ + part(_contents(value))


def _describe_array(array: Array) -> str:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.asarray(array)
    content = pickle.dumps(array.tolist()) if array.dtype == object else array.tobytes()
    return f"{array.dtype} {array.shape} {hashlib.sha256(content).hexdigest()}"


def _contents(value: Any) -> Any:
    """What decides how an object behaves. A library's code is known by its name, and a user's by its bytecode."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.FunctionType):
        return _function_contents(value)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property | staticmethod | classmethod):
        return value.fget if isinstance(value, property) else value.__func__
    if isinstance(value, type):
        if value.__module__ in sys.modules and _is_library(sys.modules[value.__module__]):
            return value.__module__, value.__qualname__
        return value.__bases__, {name: item for name, item in vars(value).items() if _is_behaviour(name, item)}
    if hasattr(value, "callback_func"):  # JAX's wrapper of a callback
        return value.callback_func, str(value.in_tree)
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    if type(value).__module__.partition(".")[0] in ("jax", "jaxlib"):
        return str(value)
    try:
        recipe = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except TypeError:  # such as an open file, whose address is all that tells it from another
        return repr(value)
    return recipe if isinstance(recipe, str) else [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _is_library(module: types.ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return file.startswith(_LIBRARIES) if file else module.__name__ != "__main__"


def _is_behaviour(name: str, attribute: Any) -> bool:
    """Leaves out the records that Python keeps in a class, some of which it adds at first use."""
    return isinstance(attribute, types.FunctionType) or not name.startswith(("__", "_abc_"))


def _function_contents(function: types.FunctionType) -> Any:
    code = function.__code__
    closure = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    if code.co_filename.startswith(_LIBRARIES):
        return function.__module__, function.__qualname__, closure
    names = _names_in(code)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    # As in settings.scale, where settings is a module of the user's own.
    modules = [item for item in (*used.values(), *closure) if isinstance(item, types.ModuleType)]
    own = [vars(module) for module in modules if not _is_library(module)]
    attributes = [{name: module[name] for name in names if name in module} for module in own]
    return code, function.__defaults__, function.__kwdefaults__, closure, used, attributes


def _names_in(code: types.CodeType) -> list[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *itertools.chain.from_iterable(inner)]
