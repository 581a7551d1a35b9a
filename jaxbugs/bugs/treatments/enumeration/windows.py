"""Tells when the window that a count is summed over is too narrow.

A draw near the top of the window shows that. But a mode that lies wholly beyond it, as under N ~ dpois(200 * w), would
never be drawn. So for drawing back, the window's last value carries all the prior probability from there up. If no
draw reaches the top then, that has changed nothing; if one does, the fit is made again with wider windows.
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
        goes_beyond = latent.upper >= latent.lower + latent.window
        top = np.where(goes_beyond, latent.lower + (1 - _TOP_SHARE) * latent.window, np.inf)
        alarms.append((_AT_CUTOFF, defer(_is_any_at_top, [materials.blocks[latent], constant(top)], ())))
    return alarms


def priors_with_tails(materials: Materials, tables: Mapping[Piece, tuple[Table, np.ndarray]]) -> dict[Symbol, Symbol]:
    """For the table of each such count's prior, the one that replaces it."""
    replacements = {}
    for latent, numbers in materials.group.numbers().items():
        if not latent.is_cut_off:
            continue
        table, members = tables[latent.piece]
        own_states = numbers.ravel()[members[:, 0]]
        own_axes = (table.states == own_states[:, None]).argmax(1)
        goes_beyond = (latent.upper >= latent.lower + latent.window).ravel()[members[:, 0]]
        log_weights = table.log_weights
        for axis in np.unique(own_axes).tolist():
            has_tail = np.zeros(log_weights.shape[-1], bool)
            has_tail[table.rows[(own_axes == axis) & goes_beyond]] = True
            log_weights = defer(
                _with_tail, [log_weights, constant(has_tail)], log_weights.shape, axis, latent.window - 1
            )
        replacements[table.log_weights] = log_weights
    return replacements


def _with_tail(axis: int, last: int, log_weights: jax.Array, has_tail: AnyArray) -> jax.Array:
    """The tail is continued as a geometric series, which bounds it for a log-concave prior. It is at most 1."""
    at_last, before_last = (
        jax.lax.slice_in_dim(log_weights, place, place + 1, axis=axis) for place in (last, last - 1)
    )
    ratio = jnp.minimum(jnp.exp(at_last - before_last), 1.0)
    log_tail = jnp.where(at_last > -jnp.inf, jnp.minimum(at_last - jnp.log1p(-ratio), 0.0), -jnp.inf)
    is_last = jax.lax.broadcasted_iota(np.int32, log_weights.shape, axis) == last
    return jnp.where(is_last & has_tail, log_tail, log_weights)


def _is_any_at_top(counts: jax.Array, top: AnyArray) -> jax.Array:
    return jnp.any(counts >= top)
