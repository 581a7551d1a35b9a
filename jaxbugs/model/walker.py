"""The one walk over a jaxpr. An analysis is an `Interpreter` that says what an equation does to its own values."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params, primal_dtype_to_tangent_dtype

type Atom = Var | Literal

OWN_SOURCE = os.path.join(Path(__file__).parents[1], "")
JAX_SOURCE = os.path.join(Path(jax.__file__).parent, "")

CUSTOM_RULES = frozenset({"custom_jvp_call", "custom_vjp_call"})
_CALLS = CUSTOM_RULES | {"jit", "remat2", "eval_jaxpr"}

# Each cell of the output depends on the same cell of each operand, and on no other.
ELEMENTWISE = frozenset(
    """abs acos acosh acospi add add_any and asin asinh asinpi atan atan2 atan2pi atanh atanpi bessel_i0e bessel_i1e
    bitcast_convert_type cbrt ceil clamp convert_element_type copy cos cosh cospi digamma div eq eq_to erf erf_inv
    erfc exp exp2 exp2m1 expm1 floor fma fmuladd ge gt igamma igamma_grad_a igammac integer_pow is_finite le le_to
    lgamma log log1p log2 log2p1 logistic lt lt_to max min mul name ne neg nextafter not one_minus_square or
    polygamma polynomial pow random_fold_in random_gamma random_seed reduce_precision regularized_incomplete_beta
    rem round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh sinpi sqrt square
    stage stop_gradient sub tan tanh tanpi xor zeta""".split()  # noqa: SIM905
)


class Interpreter[Value]:
    """Carries values of some kind through a jaxpr, and into the functions that it calls."""

    def constant(self, value: Array, atom: Atom) -> Value:
        raise NotImplementedError

    def equation(self, equation: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
        """The outputs of anything but a call. A loop or a branch may `run` its own jaxprs."""
        raise NotImplementedError

    def call(self, equation: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
        return self.run(called_jaxpr(equation), operands)

    def step(self, equation: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
        if equation.primitive.name in _CALLS:
            return self.call(equation, operands)
        return self.equation(equation, operands)

    def run(self, jaxpr: Jaxpr, inputs: Sequence[Value], wanted: Sequence[Atom] | None = None) -> list[Value]:
        """The jaxpr's outputs; or the `wanted` variables, by only the equations that they need."""
        values = self.start(jaxpr, inputs)
        self.advance(jaxpr.eqns if wanted is None else needed_for(jaxpr, wanted), values)
        return self.read(values, jaxpr.outvars if wanted is None else wanted)

    def start(self, jaxpr: Jaxpr, inputs: Sequence[Value]) -> dict[Var, Value]:
        constants = zip(jaxpr.constvars, jaxpr.consts, strict=True)
        values = {variable: self.constant(value, variable) for variable, value in constants}
        return values | dict(zip(jaxpr.invars, inputs, strict=True))

    def advance(self, equations: Iterable[JaxprEqn], values: dict[Var, Value]) -> None:
        """Add the outputs of these equations to `values`."""
        for equation in equations:
            outputs = self.step(equation, self.read(values, equation.invars))
            values.update(zip(equation.outvars, outputs, strict=True))

    def read(self, values: dict[Var, Value], atoms: Iterable[Atom]) -> list[Value]:
        return [self.constant(atom.val, atom) if isinstance(atom, Literal) else values[atom] for atom in atoms]


class Evaluator(Interpreter[Any]):
    """Computes the values themselves. Calls stay whole, and so keep their derivative rules.

    A value is an array, a tracer or a literal, or None for an input that the equations at hand do not read.
    """

    def constant(self, value: Array, atom: Atom) -> Array:
        return value

    def step(self, equation: JaxprEqn, operands: list[Array]) -> Sequence[Array]:
        outputs = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
        return outputs if equation.primitive.multiple_results else [outputs]


type Labels = frozenset[str]


class Dependence(Interpreter[Labels]):
    """Gives each array the labels of the inputs that may reach it."""

    def constant(self, value: Array, atom: Atom) -> Labels:
        return frozenset()

    def equation(self, equation: JaxprEqn, operands: list[Labels]) -> Sequence[Labels]:
        kind, params = equation.primitive.name, equation.params
        if kind == "cond":
            branches = [self.run(branch, operands[1:]) for branch in params["branches"]]
            return [operands[0].union(*choices) for choices in zip(*branches, strict=True)]
        if kind == "scan":
            fixed, carry, rows = scan_operands(equation, operands)
            return _fixed_point(lambda carry: self.run(params["jaxpr"], [*fixed, *carry, *rows]), carry)
        if kind == "while":
            tested, fixed, carry = while_operands(equation, operands)
            carry = _fixed_point(lambda carry: self.run(params["body_jaxpr"], [*fixed, *carry]), carry)
            [condition] = self.run(params["cond_jaxpr"], [*tested, *carry])
            return [labels | condition for labels in carry]
        return [frozenset().union(*operands)] * len(equation.outvars)


def _fixed_point(body: Callable[[list[Labels]], list[Labels]], carry: list[Labels]) -> list[Labels]:
    """What reaches a loop's carry, and then its other outputs, in any number of turns."""
    while True:
        outputs = body(carry)
        grown = [old | new for old, new in zip(carry, outputs, strict=False)]
        if grown == carry:
            return carry + outputs[len(carry) :]
        carry = grown


def scan_operands[Value](equation: JaxprEqn, operands: list[Value]) -> list[list[Value]]:
    """Those that stay fixed, the first carry, and those that are scanned."""
    return [list(part) for part in equation.params["ft_in"].update(operands).unpack()]


def while_operands[Value](equation: JaxprEqn, operands: list[Value]) -> list[list[Value]]:
    """Those that the condition reads, those that the body reads, and the first carry."""
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]
    return [operands[:first], operands[first:second], operands[second:]]


def called_jaxpr(equation: JaxprEqn) -> Jaxpr:
    return next(iter(jaxprs_in_params(equation.params)))


def shape_of(atom: Atom) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())


def dtype_of(atom: Atom) -> np.dtype:
    assert isinstance(atom.aval, jax.core.ShapedArray)
    return atom.aval.dtype


def variables_among(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def needed_for(
    jaxpr: Jaxpr, wanted: Iterable[Atom], follows: Callable[[JaxprEqn], bool] = lambda _: True
) -> list[JaxprEqn]:
    """The equations that the `wanted` variables need, in order, looking no further than those that it `follows`."""
    needed, equations = set(variables_among(wanted)), []
    for equation in reversed(jaxpr.eqns):
        if needed.intersection(equation.outvars) and follows(equation):
            equations.append(equation)
            needed.update(variables_among(equation.invars))
    return equations[::-1]


def nested(equations: Iterable[JaxprEqn], repeats: int = 1) -> Iterator[tuple[JaxprEqn, int]]:
    """These equations and all those inside them, each with the number of times that scans repeat it."""
    for equation in equations:
        yield equation, repeats
        for inner in jaxprs_in_params(equation.params):
            yield from nested(inner.eqns, repeats * equation.params.get("length", 1))


def primitives_of(equations: Iterable[JaxprEqn]) -> set[str]:
    return {equation.primitive.name for equation, _ in nested(equations)}


def source_file(function: Any) -> str:
    """Where the Python function behind a jaxpr or a derivative rule was written."""
    return function.debug_info.func_filename or ""


def has_foreign_rule(equation: JaxprEqn) -> bool:
    """Whether it has a derivative rule that may be a user's, and so say something else than the function does."""
    if equation.primitive.name not in CUSTOM_RULES:
        return False
    if source_file(called_jaxpr(equation)).startswith(OWN_SOURCE):
        return False
    rule = source_file(equation.params.get("jvp_jaxpr_fun") or equation.params["bwd"])
    # `defjvps` wraps anyone's rules in a function of JAX's.
    is_from_jax = rule.startswith(JAX_SOURCE) and not rule.endswith("custom_derivatives.py")
    return not (is_from_jax and source_file(called_jaxpr(equation)).startswith(JAX_SOURCE))


def derivative_of(equation: JaxprEqn) -> Jaxpr | None:
    """A custom rule, from the operands and their tangents to the outputs and theirs. None if it cannot be traced."""

    def function(*operands: Array) -> list[Array]:
        return list(Evaluator().step(equation, list(operands)))

    operands = [jax.ShapeDtypeStruct(shape_of(atom), dtype_of(atom)) for atom in equation.invars]
    tangents = [jax.ShapeDtypeStruct(own.shape, primal_dtype_to_tangent_dtype(own.dtype)) for own in operands]
    try:
        return jax.make_jaxpr(lambda *pair: jax.jvp(function, *pair))(operands, tangents)
    except Exception:  # a rule for reverse mode only, or one that closes over the values of a finished trace
        return None
