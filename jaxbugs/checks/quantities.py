"""New derived quantities from an existing fit."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbugs.checks.posterior import posterior_of, stream_seed
from jaxbugs.checks.replicates import derived_nodes
from jaxbugs.errors import unknown_name
from jaxbugs.model import model
from jaxbugs.model.binding import bind
from jaxbugs.model.factors import Codes, with_codes
from jaxbugs.model.model import Values
from jaxbugs.model.values import Lookup
from jaxbugs.results.fit import Fit

_CHUNK_CELLS = 2**21


def names_read(evaluate: Callable[[Callable[[Values], Lookup]], Any]) -> set[str]:
    """The stored quantities that a user's function asks for. `evaluate` passes them through the wrapper it is given."""
    lookups = []

    def wrap(p: Values) -> Lookup:
        lookups.append(Lookup("quantity", p))
        return lookups[-1]

    jax.eval_shape(lambda: evaluate(wrap))
    return lookups[-1].read


def derive(fit: Fit, function: Callable[..., Values] | str | Iterable[str], *, seed: int | None = None) -> Fit:
    """A copy of the fit, with the quantities of `function(p, data)` or `function(p, data, key)` added.

    `p` holds every stored quantity. The model is not needed, so this works on any loaded fit. For a BUGS
    model, `function` may instead be the names of nodes that were not monitored.
    """
    if not callable(function):
        return _with_nodes(fit, (function,) if isinstance(function, str) else tuple(function), seed)
    shape = fit.stats["lp"].shape
    draws = {name: array.reshape(shape[0] * shape[1], *array.shape[2:]) for name, array in fit.draws.items()}
    stream = stream_seed(fit, seed)
    coded = with_codes(fit.data, fit.run.factors)  # from 0, as Python counts
    entries = {name: a.item() if a.ndim == 0 and a.dtype.kind == "i" else a for name, a in coded.items()}
    data = Lookup("data entry", entries | {name: coded[name].view(Codes) for name in fit.run.factors})

    def at_draw(p: Values, place: Array) -> dict[str, Array]:
        # Each call gets a stream of its own, so that quantities added one after another are independent.
        return model.derive(
            function,
            p,
            data,
            lambda: jax.random.fold_in(jax.random.fold_in(jax.random.key(~stream), len(draws)), place),
        )

    first = {name: array[0] for name, array in draws.items()}
    width = max(
        array.size for array in (*first.values(), *fit.data.values(), *jax.eval_shape(at_draw, first, 0).values())
    )
    size, count = max(1, min(_CHUNK_CELLS // max(width, 1), 1000)), shape[0] * shape[1]
    program, added = jax.jit(jax.vmap(at_draw)), {}
    for start in range(0, count, size):
        places = np.minimum(np.arange(start, start + size), count - 1)
        for name, values in program({name: array[places] for name, array in draws.items()}, places).items():
            if name not in added:
                added[name] = np.empty((count, *values.shape[1:]), values.dtype)
            added[name][places] = values
    return _extended(fit, {name: array.reshape(shape + array.shape[1:]) for name, array in added.items()})


def _with_nodes(fit: Fit, names: tuple[str, ...], seed: int | None) -> Fit:
    """Simulated nodes are drawn afresh, so those that belong together are asked for together."""
    posterior = posterior_of(fit, seed).given_states()
    bound = bind(posterior.bound.model, fit.data, posterior.bound.request._replace(monitor=names))
    if unknown := [name for name in names if name not in fit.draws and name not in bound.structure.derived]:
        raise unknown_name("derived quantity", unknown[0], bound.structure.derived)
    new = tuple(name for name in names if name not in bound.structure.blocks)
    return _extended(
        fit, derived_nodes(dataclasses.replace(posterior, bound=bound), new, fit.stats["lp"].shape) if new else {}
    )


def _extended(fit: Fit, added: dict[str, np.ndarray]) -> Fit:
    reported, later = (tuple(dict.fromkeys((*names, *added))) for names in (fit.run.reported, fit.run.added))
    run = dataclasses.replace(fit.run, reported=reported, added=later)
    table = {name: rows for name, rows in fit.table.items() if name not in added}
    return dataclasses.replace(fit, draws=fit.draws | added, run=run, table=table)
