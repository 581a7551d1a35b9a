"""What warm-up learns from one window of draws, pooled over the chains of each data set."""

import jax
import numpy as np

from jaxbugs.model.centring import Centring
from jaxbugs.sampling.cohort import Cohort, pool, put, take
from jaxbugs.sampling.engine import Engine, Window
from jaxbugs.sampling.metric import add_low_rank, fit_metric
from jaxbugs.sampling.starts import negligible
from jaxbugs.threads import one_blas_thread

_LONG_TRAJECTORY = 40  # steps, beyond which a low-rank metric may pay for itself


def pooled_step_size(window: Window) -> np.ndarray:
    sizes = window.statistics["step_size"]
    return np.exp(np.median(np.log(sizes[..., sizes.shape[-1] // 3 :]).mean(-1), 1))


def expected_step_size(cohort: Cohort, window: Window) -> np.ndarray:
    """The step size that a Gaussian with these whitened scores would allow."""
    assert window.scores is not None
    with np.errstate(all="ignore"):
        curvature = np.mean(cohort.metric.whiten_scores(centred(window.scores)) ** 2, 1)
        return np.clip(np.nan_to_num(np.sum(curvature**2, -1) ** -0.25), 1e-3, 1.0)


def sluggish(window: Window) -> np.ndarray:
    """Whether a tenth of the coordinates, or more, have a lag-one autocorrelation above 0.8."""
    moves = np.mean(np.diff(window.positions, axis=2) ** 2, (1, 2))
    return np.mean(moves < 0.4 * window.positions.var((1, 2)), -1) >= 0.1


def centred(by_chain: np.ndarray) -> np.ndarray:
    """Rows about their own chain's mean, so that chains in different modes do not inflate the metric."""
    return pool(by_chain - np.einsum("bcni->bci", by_chain)[:, :, None] / by_chain.shape[2])


@one_blas_thread()
def refit(engine: Engine, cohort: Cohort, window: Window, rough: np.ndarray) -> Cohort:
    """Fit the centring, then the metric of the new coordinates, and guess their step size."""
    if engine.structure.centring_size and not rough.any():
        cohort, window = _recentre(engine, cohort, window)
    assert window.scores is not None
    draws, scores = centred(window.positions), centred(window.scores)
    metric = fit_metric(draws, scores, cohort.metric, rough)
    has_rank = metric.basis.size > 0
    if engine.structure.dense_size < engine.structure.size and not rough.any() and draws.shape[1] >= 100:  # noqa: SIM102
        if has_rank or window.statistics["n_steps"].mean() > _LONG_TRAJECTORY or sluggish(window).any():
            # The widest directions show mostly in how far apart the chains are.
            spread = pool(window.positions) - window.positions.mean((1, 2))[:, None]
            by_time = np.argsort(np.arange(draws.shape[1]) % window.positions.shape[2], kind="stable")
            stretched = add_low_rank(metric, spread[:, by_time], scores[:, by_time])
            metric = stretched if has_rank or np.abs(np.log(stretched.stretch)).max() > np.log(2.5) else metric
    cohort = cohort._replace(metric=metric)
    return cohort.tuned(step_size=expected_step_size(cohort, window))


def _recentre(engine: Engine, cohort: Cohort, window: Window) -> tuple[Cohort, Window]:
    """Regress the score of all that lies below each random effect on the effect.

    The slope is the ratio of their standard deviations. It equals the usual one for an effect on its own, and is
    steeper for one that lies on a ridge with other parameters, which non-centring would bend.
    """
    rows, discrete = jax.tree.map(pool, (window.positions, window.discrete))
    _, effects, scores, _ = engine.evaluate(cohort, rows, discrete, cohort.centring)
    with np.errstate(all="ignore"):
        mean, pull = effects.mean(1), scores.mean(1)
        slope = scores.std(1) / effects.std(1)
        # A likelihood that pulls has curvature too. Without this floor the stand-in's mode could lie anywhere.
        information = np.maximum(slope, pull**2 / 16)
        shift = pull + information * mean
    known = np.isfinite(shift)
    centring = Centring(
        prior_weight=np.ones(cohort.size),
        shift=np.where(known, shift, cohort.centring.shift),
        information=np.where(known, information, cohort.centring.information),
    )
    moved = engine.evaluate(cohort, rows, discrete, centring).state
    moved = jax.tree.map(lambda array: array.reshape(window.positions.shape[:3] + array.shape[2:]), moved)
    usable = np.isfinite(moved.log_density + moved.gradient.sum(-1)).all((1, 2))
    recentred = cohort._replace(centring=centring, state=jax.tree.map(lambda array: array[:, :, -1], moved))
    new = recentred, window._replace(positions=moved.position, scores=moved.gradient)
    return put((cohort, window), usable, take(new, usable))


def rescue_stranded(cohort: Cohort, window: Window) -> tuple[Cohort, Window]:
    """Restart, from the best chain, any chain that is both far lower and in a region of negligible mass."""
    recent = window.positions.shape[2] // 2
    height = window.statistics["lp"][..., recent:].mean(-1)
    rows, margin = np.arange(cohort.size)[:, None], negligible(window.positions.shape[-1])
    if not np.any(np.ptp(height, axis=1) > margin):
        return cohort, window
    with np.errstate(all="ignore"):
        mass = np.nan_to_num(height + np.log(window.positions[:, :, recent:].std(2)).sum(-1), nan=-np.inf)
    best = mass.argmax(1)[:, None]
    stranded = (height < height[rows, best] - margin) & (mass < mass[rows, best] - margin)
    source = np.where(stranded, best, np.arange(height.shape[1]))
    state, discrete, window = jax.tree.map(lambda array: array[rows, source], (cohort.state, cohort.discrete, window))
    return cohort._replace(state=state, discrete=discrete, restarts=cohort.restarts + stranded.sum(1)), window


@one_blas_thread()
def integration_time(cohort: Cohort, window: Window) -> np.ndarray:
    """HMC's mean time: a quarter period of the widest direction, or of what NUTS's U-turns suggest."""
    steps, sizes = window.statistics["n_steps"], window.statistics["step_size"]
    whitened = cohort.metric.whiten(centred(window.positions))
    widest = np.sqrt(np.mean(whitened**2, 1).max(-1))
    return np.maximum(np.pi / 2 * widest, 0.4 * np.mean(steps * sizes, (1, 2)))
