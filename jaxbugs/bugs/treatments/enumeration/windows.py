"""Tells when the window that a count is summed over is too narrow.

A draw near the top of the window shows that. But a mode that lies wholly beyond it, as under N ~ dpois(200 * w), would
never be drawn. So for drawing back, the window's last value stands for all the values from there up. Its prior is the
whole tail's, and each other factor is as high as it may get there. If no draw reaches the top then, that has changed
nothing; if one does, the fit is made again with wider windows. The bounds hold for factors that are log-concave in
the count, as Poisson, binomial and normal ones are.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jaxbugs.arrays import AnyArray
from jaxbugs.bugs.analysis.pieces import Piece
from jaxbugs.bugs.lowering.treatment import Materials
from jaxbugs.bugs.symbolic.symbols import Symbol, constant, defer
from jaxbugs.bugs.treatments.enumeration.tables import Table
from jaxbugs.model.states import Alarm, Severity

_TOP_SHARE = 0.15
_AT_CUTOFF = Alarm(
    "count at cutoff",
    Severity.WIDEN,
    "A count came near the top of the window that it was summed over. Sample again, with more draws.",
)


def cutoff_alarms(materials: Materials) -> list[tuple[Alarm, Symbol]]:
    alarms = []
    for latent in (latent for latent in materials.group.latents if latent.is_cut_off):
        top = constant(latent.lower + (1 - _TOP_SHARE) * latent.window)
        alarms.append((_AT_CUTOFF, defer(_is_any_at_top, [materials.blocks[latent], top], ())))
    return alarms


def with_tails(materials: Materials, tables: Mapping[Piece, Table]) -> dict[Symbol, Symbol]:
    """For each table that holds a count with a cut-off, the one that replaces it in drawing back."""
    replacements: dict[Symbol, Symbol] = {}
    for latent, numbers in materials.group.numbers().items():
        for piece, table in tables.items() if latent.is_cut_off else ():
            is_its = np.isin(table.states, numbers)
            for axis in np.flatnonzero(is_its.any(0)).tolist():
                log_weights = replacements.get(table.log_weights, table.log_weights)
                has_tail = np.isin(np.arange(log_weights.shape[-1]), table.rows[is_its[:, axis]])
                options = piece is latent.piece, axis, latent.window - 1
                inputs = [log_weights, constant(has_tail)]
                replacements[table.log_weights] = defer(_with_tail, inputs, log_weights.shape, *options)
    return replacements


def _with_tail(is_prior: bool, axis: int, last: int, log_weights: jax.Array, has_tail: AnyArray) -> jax.Array:
    """`has_tail` (row,) says in which rows the count lies along this axis."""
    at_last = jax.lax.slice_in_dim(log_weights, last, last + 1, axis=axis)
    before_last = jax.lax.slice_in_dim(log_weights, last - 1, last, axis=axis)
    if is_prior:  # continued as a geometric series, whose sum is at most 1
        ratio = jnp.minimum(jnp.exp(at_last - before_last), 1.0)
        beyond = jnp.where(at_last > -jnp.inf, jnp.minimum(at_last - jnp.log1p(-ratio), 0.0), -jnp.inf)
    else:  # one that is falling stays below its last value. Another may rise to 1, or to a density's peak.
        may_rise = (at_last > before_last) | (log_weights == -jnp.inf).all(axis, keepdims=True)
        peak = jnp.maximum(log_weights.max(tuple(range(log_weights.ndim - 1))), 0.0)
        beyond = jnp.where(may_rise, peak, at_last)
    is_last = jax.lax.broadcasted_iota(np.int32, log_weights.shape, axis) == last
    return jnp.where(is_last & has_tail, beyond, log_weights)


def _is_any_at_top(counts: jax.Array, top: AnyArray) -> jax.Array:
    return jnp.any(counts >= top)
