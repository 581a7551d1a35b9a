"""What the draws of a compiled model show beyond R-hat and ESS: alarms, states that never move, and invalid values."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from jaxbugs.errors import listing
from jaxbugs.model.states import Alarm, Severity, variable_of
from jaxbugs.results.run import Run

_LEAST_DRAWS = 100  # for it to mean anything that a state has not changed


class Findings(NamedTuple):
    faults: list[str]  # reasons not to trust the fit
    notes: list[str]


def from_alarms(alarms: Iterable[Alarm], statistics: Mapping[str, np.ndarray]) -> Findings:
    raised = [alarm for alarm in alarms if statistics[alarm.name].any()]
    return Findings(
        faults=[alarm.warning for alarm in raised if alarm.severity is not Severity.NOTE],
        notes=[alarm.warning for alarm in raised if alarm.severity is Severity.NOTE],
    )


def from_sampled_states(blocks: Mapping[str, np.ndarray]) -> Findings:
    """The blocks are (chain, draw, ...). R-hat cannot see a state that never changes, nor one that is not monitored."""
    differing: set[str] = set()
    frozen: set[str] = set()
    moving: set[str] = set()
    for name, draws in blocks.items():
        if draws.shape[1] < _LEAST_DRAWS:
            return Findings([], [])
        is_frozen = (draws.min(1) == draws.max(1)).all(0)  # in every chain
        if np.any(is_frozen & (draws[:, 0] != draws[0, 0]).any(0)):
            differing.add(variable_of(name))
        (frozen if is_frozen.all() else moving).add(variable_of(name))
    cause = (
        "States are updated one at a time, so they cannot move where several must change together. Look for states "
        "that fix one another, as under a probability of exactly 0 or 1, and write the model without that tie."
    )
    if differing:
        names = listing(sorted(differing), 5)
        return Findings([f"Some states of {names} never change, and the chains hold different values. {cause}"], [])
    if frozen and not moving:
        names = listing(sorted(frozen), 5)
        return Findings([f"The states {names} never change, so other values may have been missed. {cause}"], [])
    still = sorted(frozen - moving)
    note = f"The states {listing(still, 5)} never changed. Either the data fix them, or they cannot move."
    return Findings([], [note] if still else [])


def from_invalid_values(
    values: Mapping[str, np.ndarray], must_be_numbers: Mapping[str, np.ndarray], run: Run
) -> Findings:
    """`must_be_numbers` are masks over the cells of some of the quantities."""
    faults = []
    for name in (name for name in values if name in must_be_numbers):
        is_invalid = np.isnan(values[name]) & must_be_numbers[name]
        if is_invalid.any():
            shares = is_invalid.mean((0, 1))
            worst = np.unravel_index(shares.argmax(), shares.shape)
            faults.append(f"{run.labeller.one(name, worst)} ({shares[worst]:.1%} of draws)")
    if not faults:
        return Findings([], [])
    fault = (
        f"Some draws have no value for {listing(faults, 3)}. A function or a distribution was given something that it "
        "cannot take, such as a negative rate, the log of a negative, or 0 / 0. Correct that, or do not monitor it."
    )
    return Findings([fault], [])
