"""Sets the compiler, the interpreter and JAGS side by side on a program."""

import math
import traceback
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbugs.errors import InputError
from oracles.enumeration import integrated_term, marginal_log_density
from oracles.interpreter import Cell, NoValue, Oracle, cells_of
from oracles.programs import compiled
from oracles.programs.generator import Program
from oracles.programs.in_jags import JagsAnswer, ask_jags, has_rjags

_TOLERANCE = 1e-8  # of values, relative and absolute
_SLOPE_TOLERANCE = 1e-5
_STEPS = (1e-5, 1e-7)  # of central differences. The second is for where the first crosses a jump or a sharp bend.
_FAR_STEP = 0.02  # to a second point, for a density that is right only up to a constant


class Verdict(NamedTuple):
    disagreements: list[str]
    jags_ran: bool


def _differ(first: float, second: float, tolerance: float = _TOLERANCE) -> bool:
    return not np.allclose(first, second, rtol=tolerance, atol=tolerance, equal_nan=True)


def _computed_names(oracle: Oracle) -> list[str]:
    return list(
        dict.fromkeys(name for (name, _), node in oracle.computed_at.items() if not node.statement.in_data_block)
    )


def _against_jags(program: Program, answer: JagsAnswer) -> Iterator[str]:
    # JAGS allows I() only where the parameters are fixed, and then reads it as T().
    oracle = Oracle(program.text.replace(") I(", ") T("), program.data)
    oracle.move_to(cells_of(program.state))
    if _differ(oracle.log_density(), answer.log_density):
        yield f"JAGS's joint log density is {answer.log_density}, and the interpreter's {oracle.log_density()}"
    for name, values in answer.nodes.items():
        if _differ(oracle.array(name).ravel("F"), values):
            yield f"JAGS's {name} is {values}, and the interpreter's {oracle.array(name).ravel('F')}"


class _Line:
    """The interpreter's density along a random line through the program's state."""

    def __init__(self, program: Program, oracle: Oracle, is_held: dict[str, np.ndarray]) -> None:
        self.state = program.state
        self.oracle = oracle
        self.is_held = is_held
        self.direction = {name: np.zeros(np.shape(values)) for name, values in program.state.items()}
        numbers = np.random.default_rng(0)
        for node in oracle.unobserved:
            if node.family.is_discrete:
                continue
            step = numbers.normal(size=node.shape)
            if node.statement.value.function == "ddirch":
                shares = oracle.value_of(node)
                step = shares * (step - np.sum(shares * step))  # keeps their sum, and their zeros
            elif node.statement.value.function == "dwish":
                step = step + step.T
            for (name, index), number in zip(node.cells, step.flat, strict=True):
                np.atleast_1d(self.direction[name])[index] = number

    def point(self, distance: float) -> dict[str, np.ndarray]:
        return {name: values + distance * self.direction[name] for name, values in self.state.items()}

    def held(self, distance: float) -> dict[Cell, float]:
        point = self.point(distance)
        return cells_of({name: np.where(self.is_held[name], values, np.nan) for name, values in point.items()})

    def log_density(self, distance: float) -> float:
        return marginal_log_density(self.oracle, self.held(distance))


def _check_density(model: compiled.Compiled, line: _Line, found: compiled.Evaluation) -> Iterator[str]:
    exact = line.log_density(0)
    # The compiler may drop the constant of a truncated prior, and gives a model with no parameter a stand-in.
    has_limits = any(node.statement.limits for node in line.oracle.unobserved)
    has_parameters = any(not line.oracle.stochastic_at[cell].family.is_discrete for cell in line.held(0))
    constant = 0.0
    if not has_parameters:
        constant = -math.log(2 * math.pi) / 2
    if has_limits and _differ(found.log_density, exact + constant) and math.isfinite(found.log_density):
        far = model.evaluate(line.point(_FAR_STEP), line.direction).log_density
        exact_far = line.log_density(_FAR_STEP)
        if _differ(far - found.log_density, exact_far - exact):
            yield f"the log density goes from {found.log_density} to {far}, but should from {exact} to {exact_far}"
            return
    elif _differ(found.log_density, exact + constant):
        yield f"the log density is {found.log_density}, but should be {exact}"
        return
    for step in _STEPS:
        below = line.log_density(-step)
        above = line.log_density(step)
        slope = (above - below) / (2 * step)
        if not _differ(found.slope, slope, _SLOPE_TOLERANCE):
            return
    is_at_kink = _differ((above - exact) / step, (exact - below) / step, 100 * _SLOPE_TOLERANCE)
    if not is_at_kink or not math.isfinite(found.slope):
        yield f"the slope along a random line is {found.slope}, but should be {slope}"


def _check_nodes(line: _Line, found: compiled.Evaluation) -> Iterator[str]:
    """Given the states and the simulated nodes as the compiled program drew them."""
    oracle = line.oracle
    oracle.move_to(cells_of({name: found.nodes[name] for name in line.state if name in found.nodes}) | line.held(0))
    for name in _computed_names(oracle):
        is_computed = [(name, index) in oracle.computed_at for index in np.ndindex(oracle.shapes[name])]
        exact = oracle.array(name).ravel()[is_computed]
        values = np.ravel(found.nodes[name])
        if len(values) != len(is_computed) or _differ(values[is_computed], exact):
            yield f"{name} is {values}, but should be {exact}"
    try:
        if oracle.log_density() == -math.inf:
            yield f"the drawn nodes are impossible: {found.nodes}"
    except NoValue:  # it reads a node that was not monitored
        return


def _check_drawn_deviance(line: _Line, found: compiled.Evaluation) -> Iterator[str]:
    """The monitored deviance is given the drawn states, and counts the probability of each censored value."""
    oracle = line.oracle
    drawn = cells_of({name: found.nodes[name] for name in line.state if name in found.nodes})
    states = {cell: value for cell, value in drawn.items() if cell in oracle.stochastic_at}
    states = {cell: value for cell, value in states.items() if oracle.stochastic_at[cell].family.is_discrete}
    oracle.move_to(states | line.held(0))
    exact = -2 * sum(integrated_term(oracle, node) for node in oracle.observed)
    if _differ(found.nodes["deviance"], exact):
        yield f"the monitored deviance is {found.nodes['deviance']}, but should be {exact}"


def _to_monitor(oracle: Oracle) -> list[str]:
    """The computed nodes, the unobserved ones that they read, and the discrete ones that anything reads."""
    computed = dict.fromkeys(node.statement for node in oracle.computed_at.values())
    stochastic = dict.fromkeys(node.statement for node in oracle.stochastic)
    read = {name.name for statement in computed for name in statement.names_read()}
    read_at_all = read | {name.name for statement in stochastic for name in statement.names_read()}
    names = [
        node.statement.target.name
        for node in oracle.unobserved
        if node.statement.target.name in (read_at_all if node.family.is_discrete else read)
    ]
    return list(dict.fromkeys([*_computed_names(oracle), *names, "deviance"]))


def _against_compiler(program: Program, through_xla: bool) -> Iterator[str]:
    oracle = Oracle(program.text, program.data)
    oracle.move_to(cells_of(program.state))
    exact_deviance = oracle.deviance()
    model = compiled.Compiled(program.text, program.data, _to_monitor(oracle), through_xla)
    line = _Line(program, oracle, model.held(program.state))
    found = model.evaluate(program.state, line.direction)
    try:
        yield from _check_density(model, line, found)
        yield from _check_drawn_deviance(line, found)
    except NoValue as error:
        yield f"the density does not depend on {error.cell}, but should"
    yield from _check_nodes(line, found)
    if not through_xla:
        return
    deviance = compiled.deviance_at(program.text, program.data, program.state, "jags")
    if _differ(deviance, exact_deviance):
        yield f"the deviance is {deviance}, but should be {exact_deviance}"


def _judge(program: Program, answer: JagsAnswer | None, through_xla: bool) -> Verdict:
    is_refused = answer is not None and answer.refusal is not None
    jags_ran = answer is not None and not is_refused
    disagreements = list(_against_jags(program, answer)) if jags_ran else []
    try:
        disagreements.extend(_against_compiler(program, through_xla))
    except InputError as error:
        if not is_refused:
            disagreements.append(f"refused: {error}")
    except Exception:
        disagreements.append(f"crashed: {traceback.format_exc(limit=-3)}")
    return Verdict(disagreements, jags_ran)


def compare(programs: Sequence[Program], xla_every: int) -> Iterator[Verdict]:
    """A verdict for each. JAGS is left out where R or rjags is missing.

    The interpreter stands in the middle. JAGS must give its joint density and its computed nodes, and the compiler its
    density with the states summed out, its gradient, its computed nodes and its deviance.

    One program in `xla_every` is run by XLA, and also goes through `explain(at=)`. NumPy runs the others.
    """
    programs = [program.with_arrays() for program in programs]
    answers = ask_jags(programs) if has_rjags() else [None] * len(programs)
    for number, (program, answer) in enumerate(zip(programs, answers, strict=True)):
        with compiled.without_disk_cache():
            verdict = _judge(program, answer, through_xla=number % xla_every == xla_every - 1)
        yield verdict
