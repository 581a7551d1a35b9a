"""The last pass: wraps a target's program as a plain `Model`. Nothing after this knows about BUGS."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxbugs.bugs.language import functions
from jaxbugs.bugs.lowering.names import KEY, SEED, Output
from jaxbugs.bugs.lowering.target import Target
from jaxbugs.bugs.symbolic.guards import function_called
from jaxbugs.bugs.symbolic.program import Program
from jaxbugs.bugs.symbolic.symbols import ancestry
from jaxbugs.model.model import Model, Traits, Values
from jaxbugs.model.states import StateBlock, StateRange, States
from jaxbugs.model.values import Data

_DENSITY = (Output.PRIOR, Output.LIKELIHOOD, Output.OTHER_TERMS)
_KEY, _SEED = str(KEY.name), str(SEED.name)


def traits_of(target: Target) -> Traits:
    density = ancestry(symbol for (kind, _), symbol in target.outputs.items() if kind in _DENSITY)
    called = set(filter(None, map(function_called, density)))
    return Traits(
        first_index=1,
        reported=target.reported,
        places=tuple(target.nodes.names.places.items()),
        remark=", ".join(target.remarks),
        is_checked=True,
        has_steps=any(functions.named(name).has_jumps for name in called),
        alarms=target.alarms,
    )


def state_blocks(target: Target) -> tuple[tuple[str, StateBlock], ...]:
    """In the model given its states, none counts as sampled."""
    return tuple(
        (str(block.name), StateBlock(block.shape, latent.dtype, (Output.UPDATED, block.name) in target.outputs))
        for latent, block in target.nodes.blocks.items()
    )


def state_ranges(target: Target) -> dict[str, StateRange]:
    """Of every block. The counts of a group all start alike, since they tend to follow one another."""
    groups = [assignment.group for assignment in target.plan.assignments] or [target.plan.states]
    return {
        str(target.nodes.blocks[latent].name): StateRange(
            latent.lower, latent.upper, max(own.typical for own in group.latents), latent.is_real
        )
        for group in groups
        for latent in group.latents
    }


def placeholders(ranges: Mapping[str, StateRange]) -> Data:
    """Values for each block of states, for the functions that are not given any.

    A term that depends on no state may still read an array that is computed from some.
    """
    return {name: np.asarray(own.start(0, np.random.default_rng(0))) for name, own in ranges.items()}


@functools.lru_cache(maxsize=64)
def as_model(program: Program, traits: Traits, blocks: tuple[tuple[str, StateBlock], ...]) -> Model:
    """Equal programs share one model, and with it everything that has been compiled for it."""
    keys = [key for key, _ in program.outputs]
    parameters = [name for kind, name in keys if kind is Output.PRIOR]
    states = dict(blocks)

    def run(kind: Output, p: Values, data: Values, random: Values, only: str | None = None) -> dict[str, Any]:
        def look_up(name: str) -> Any:
            if name in random:
                return random[name]
            if name in states:
                return p[name].astype(float) if name in p else data[name]
            return p[name] if name in parameters else data[name]

        wanted = {key for key in keys if key[0] is kind and only in (None, key[1])}
        return {name: value for (_, name), value in program.run(look_up, wanted).items()}

    def declaration(name: str, p: Values, data: Values) -> Any:
        return run(Output.PRIOR, p, data, {}, name)[name]

    def guide(name: str, p: Values, data: Values, seed: jax.Array) -> Any:
        scattered = run(Output.SCATTERED, p, data, {_SEED: seed})
        return run(Output.GUIDE, p, data, scattered, name)[name]

    def draw(p: Values, data: Values, key: jax.Array) -> dict[str, jax.Array]:
        return run(Output.DRAWN, p, data, {_KEY: key})

    def update(p: Values, data: Values, seed: jax.Array) -> dict[str, jax.Array]:
        return run(Output.UPDATED, p, data, {_SEED: seed})

    def derived(p: Values, data: Values, key: jax.Array) -> dict[str, jax.Array]:
        has_states = all(name in p for kind, name in keys if kind is Output.DRAWN)
        drawn = {} if has_states else {name: block.astype(float) for name, block in draw(p, data, key).items()}
        return run(Output.DERIVED, p, data, {_KEY: key} | drawn)

    def other_terms(p: Values, data: Values) -> jax.Array:
        return run(Output.OTHER_TERMS, p, data, {})[""]

    return Model(
        params={name: functools.partial(declaration, name) for name in parameters},
        log_density=other_terms if (Output.OTHER_TERMS, "") in keys else None,
        likelihood=lambda p, data: run(Output.LIKELIHOOD, p, data, {}),
        derived=derived,
        states=States(states, draw, update) if states else None,
        alarms=(lambda p, data: run(Output.ALARM, p, data, {})) if traits.alarms else None,
        guides={name: functools.partial(guide, name) for name in parameters if (Output.GUIDE, name) in keys},
        traits=traits,
    )
