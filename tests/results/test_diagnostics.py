import arviz
import numpy as np
import pytest
from scipy import signal

from jaxbugs.results import verdict
from jaxbugs.results.diagnostics import COLUMNS, describe, tabulate
from jaxbugs.results.run import Run

RUN = Run("nuts", "cpu", 1, 0, 1, 0, 0, "", "", "", ("x",), (), ("x",), 0, 0)


def series(chains, length):
    """Independent, sticky, antithetic, tied, heavy-tailed and separated chains."""
    noise = np.random.default_rng(0).normal(size=(chains, length))
    sticky, antithetic = (signal.lfilter([1], [1, -rho], noise) for rho in (0.97, -0.6))
    return np.stack(
        [noise, sticky, antithetic, np.round(2 * noise), np.exp(3 * sticky), noise + np.arange(chains)[:, None]]
    )


@pytest.mark.parametrize("shape", [(4, 1000), (3, 501), (2, 40)])
def test_diagnostics_agree_with_arviz(shape):
    for draws, row in zip(series(*shape), describe(series(*shape)), strict=True):
        expected = [
            draws.mean(),
            draws.std(ddof=1),
            *np.quantile(draws, [0.025, 0.5, 0.975]),
            arviz.mcse(draws),
            arviz.ess(draws),
            arviz.ess(draws, method="tail", prob=(0.05, 0.95)),
            arviz.rhat(draws),
        ]
        assert dict(zip(COLUMNS, row, strict=True)) == pytest.approx(
            dict(zip(COLUMNS, map(float, np.hstack(expected)), strict=True))
        )


def judged(draws):
    statistics = dict.fromkeys(("lp", "diverging", "reached_max_treedepth"), np.zeros(draws.shape, bool))
    return verdict.judge({"x": draws}, statistics, {"x": tabulate({"x": draws[None]})["x"][0]}, RUN, True)


def test_a_stuck_chain_never_looks_healthy():
    draws = series(4, 1000)[0]
    assert judged(draws) == (True, [])
    draws[2] = 0.0
    for stuck in (draws, np.zeros((4, 1000))):
        converged, warnings = judged(stuck)
        assert not converged and "stuck" in warnings[0]
