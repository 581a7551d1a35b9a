"""What warm-up learns from one window of draws, pooled over the chains of each data set."""

import jax
import numpy as np

from jaxbugs.model.centring import Centring
from jaxbugs.sampling.cohort import Cohort, pool, put, take
from jaxbugs.sampling.engine import Engine, Window
from jaxbugs.sampling.metric import Metric, add_low_rank, fit_metric
from jaxbugs.sampling.modes import negligible
from jaxbugs.threads import one_blas_thread

_LONG_TRAJECTORY = 40  # steps, beyond which a low-rank metric may pay for itself
_LOW_RANK_DRAWS = 100  # the fewest from which one is fitted
_WORTHWHILE_STRETCH = 2.5
_SETTLED_DRAWS = 50  # of a chain, from which the mass around it is measured closely


def pooled_step_size(window: Window) -> np.ndarray:
    """(data set,): the median over chains of the geometric mean step size in the window's last two thirds."""
    sizes = window.statistics["step_size"]
    late = sizes[..., sizes.shape[-1] // 3 :]
    return np.exp(np.median(np.log(late).mean(-1), 1))


def expected_step_size(cohort: Cohort, window: Window) -> np.ndarray:
    """(data set,): the step size that a Gaussian with these whitened scores would allow."""
    assert window.scores is not None
    with np.errstate(all="ignore"):
        curvature = np.mean(cohort.metric.whiten_scores(centred(window.scores)) ** 2, 1)
        step_size = np.sum(curvature**2, -1) ** -0.25
        return np.clip(np.nan_to_num(step_size), 1e-3, 1.0)


def sluggish(window: Window) -> np.ndarray:
    """(data set,): whether a tenth of the coordinates, or more, have a lag-one autocorrelation above 0.8."""
    mean_squared_jump = np.mean(np.diff(window.positions, axis=2) ** 2, (1, 2))
    is_slow = mean_squared_jump < 0.4 * window.positions.var((1, 2))  # the ratio is 2 (1 - autocorrelation)
    return np.mean(is_slow, -1) >= 0.1


def centred(by_chain: np.ndarray) -> np.ndarray:
    """Rows about their own chain's mean, so that chains in different modes do not inflate the metric.

    (data set, chain, draw, coordinate) becomes (data set, row, coordinate).
    """
    means = np.einsum("bcni->bci", by_chain)[:, :, None] / by_chain.shape[2]
    return pool(by_chain - means)


@one_blas_thread()
def refit(engine: Engine, cohort: Cohort, window: Window, rough: np.ndarray) -> Cohort:
    """Fit the centring, then the metric of the new coordinates, and guess their step size.

    `rough` has a flag for each coordinate in which the density has steps.
    """
    structure = engine.structure
    is_smooth = not rough.any()
    if structure.centring_size and is_smooth:
        cohort, window = _recentre(engine, cohort, window)
    assert window.scores is not None
    draws = centred(window.positions)
    scores = centred(window.scores)
    metric = fit_metric(draws, scores, cohort.metric, rough)
    if structure.dense_size < structure.size and is_smooth and draws.shape[1] >= _LOW_RANK_DRAWS:
        metric = _stretch_if_worthwhile(metric, window, scores)
    cohort = cohort._replace(metric=metric)
    return cohort.tuned(step_size=expected_step_size(cohort, window))


def _stretch_if_worthwhile(metric: Metric, window: Window, scores: np.ndarray) -> Metric:
    """Add a low-rank part where the chains struggle without one. A metric that has one keeps one."""
    has_low_rank = metric.basis.size > 0
    struggles = window.statistics["n_steps"].mean() > _LONG_TRAJECTORY or sluggish(window).any()
    if not (has_low_rank or struggles):
        return metric
    # The widest directions show mostly in how far apart the chains are.
    offsets = pool(window.positions) - window.positions.mean((1, 2))[:, None]
    iterations = np.arange(offsets.shape[1]) % window.positions.shape[2]
    by_iteration = np.argsort(iterations, kind="stable")
    stretched = add_low_rank(metric, offsets[:, by_iteration], scores[:, by_iteration])
    is_worthwhile = np.abs(np.log(stretched.stretch)).max() > np.log(_WORTHWHILE_STRETCH)
    return stretched if has_low_rank or is_worthwhile else metric


def _recentre(engine: Engine, cohort: Cohort, window: Window) -> tuple[Cohort, Window]:
    """Fit a new centring, and express the chains and the window in it.

    The score of all that lies below each random effect is regressed on the effect. The slope is the ratio of their
    standard deviations. It equals the usual one for an effect on its own, and is steeper for one that lies on a ridge
    with other parameters, which non-centring would bend.
    """
    positions = pool(window.positions)
    discrete = jax.tree.map(pool, window.discrete)
    before = engine.evaluate(cohort, positions, discrete, cohort.centring)
    with np.errstate(all="ignore"):
        mean_effect = before.effects.mean(1)
        mean_score = before.effect_scores.mean(1)
        slope = before.effect_scores.std(1) / before.effects.std(1)
        # A likelihood that pulls has curvature too. Without this floor the stand-in's mode could lie anywhere.
        information = np.maximum(slope, mean_score**2 / 16)
        shift = mean_score + information * mean_effect
    is_known = np.isfinite(shift)
    centring = Centring(
        prior_weight=np.ones(cohort.size),
        shift=np.where(is_known, shift, cohort.centring.shift),
        information=np.where(is_known, information, cohort.centring.information),
    )

    pooled = engine.evaluate(cohort, positions, discrete, centring).state
    after = jax.tree.map(lambda array: array.reshape(window.positions.shape[:3] + array.shape[2:]), pooled)
    last = jax.tree.map(lambda array: array[:, :, -1], after)
    recentred = (
        cohort._replace(centring=centring, state=last._replace(discrete=cohort.state.discrete)),
        window._replace(positions=after.position, scores=after.gradient),
    )
    is_usable = np.isfinite(after.log_density + after.gradient.sum(-1)).all((1, 2))
    return put((cohort, window), is_usable, take(recentred, is_usable))


def rescue_stranded(cohort: Cohort, window: Window) -> tuple[Cohort, Window]:
    """Restart, from the best chain, any chain that is both far lower and in a region of negligible mass.

    A region's log mass is its mean log density plus its entropy, for which the log standard deviations stand in.
    """
    _, chains, draws, size = window.positions.shape
    recent = slice(draws // 2, None)
    height = window.statistics["lp"][..., recent].mean(-1)
    margin = 3 + 4 * np.sqrt(size) if draws // 2 >= _SETTLED_DRAWS else negligible(size)
    # Sampled states have an entropy too. It is not measured, so about a unit is allowed for each.
    margin += sum(states[0, 0].size for states in cohort.state.discrete.values())
    if not np.any(np.ptp(height, axis=1) > margin):
        return cohort, window
    with np.errstate(all="ignore"):
        entropy = np.log(window.positions[:, :, recent].std(2)).sum(-1)
        log_mass = np.nan_to_num(height + entropy, nan=-np.inf)

    data_sets = np.arange(cohort.size)[:, None]
    best = log_mass.argmax(1)[:, None]
    is_lower = height < height[data_sets, best] - margin
    is_stranded = is_lower & (log_mass < log_mass[data_sets, best] - margin)
    source = np.where(is_stranded, best, np.arange(chains))

    def from_source(array: np.ndarray) -> np.ndarray:
        return array[data_sets, source]

    cohort = cohort._replace(
        state=jax.tree.map(from_source, cohort.state),
        restarts=cohort.restarts + is_stranded.sum(1),
    )
    return cohort, jax.tree.map(from_source, window)


@one_blas_thread()
def integration_time(cohort: Cohort, window: Window) -> np.ndarray:
    """(data set,): HMC's mean time: a quarter period of the widest direction, or what NUTS's U-turns suggest."""
    whitened = cohort.metric.whiten(centred(window.positions))
    widest = np.sqrt(np.mean(whitened**2, 1).max(-1))
    nuts_time = np.mean(window.statistics["n_steps"] * window.statistics["step_size"], (1, 2))
    return np.maximum(np.pi / 2 * widest, 0.4 * nuts_time)
