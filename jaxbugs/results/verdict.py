"""Whether a fit can be trusted and, if not, what to tell the user."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from jaxbugs.errors import listing
from jaxbugs.results.diagnostics import COLUMNS, Table
from jaxbugs.results.findings import Findings
from jaxbugs.results.run import Run

MIN_ESS = 400
MAX_RHAT = 1.01
_DRAWS_A_DIVERGENCE = 1000  # effective ones
_MANY = 20  # quantities, from which R-hat is allowed for the number of comparisons
_BULK, _TAIL, _RHAT = (COLUMNS.index(name) for name in ("ess_bulk", "ess_tail", "rhat"))


def worst(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The least ESS and the greatest R-hat of each data set, passing over quantities that have neither."""
    rows = np.concatenate([array.reshape(len(array), -1, len(COLUMNS)) for array in table.values()], 1)
    least = np.fmin.reduce(rows[..., [_BULK, _TAIL]], (1, 2))
    return np.nan_to_num(least), np.nan_to_num(np.fmax.reduce(rows[..., _RHAT], 1), nan=np.inf)


def too_divergent(diverging: np.ndarray, least_ess: np.ndarray) -> np.ndarray:
    """Divergences for each effective draw estimate the share of the posterior that the chains were kept out of."""
    return diverging.sum((-1, -2)) * _DRAWS_A_DIVERGENCE > least_ess


def judge(
    values: Mapping[str, np.ndarray],
    statistics: Mapping[str, np.ndarray],
    table: Table,
    run: Run,
    automatic: bool,
    findings: Sequence[Findings] = (),
) -> tuple[bool, list[str]]:
    """Whether the fit converged, and the warnings. `automatic` says that the number of draws was left to jaxbugs."""
    chains, draws = statistics["lp"].shape
    if run.interrupted:
        advice = "Resume the run, or extend the fit."
    elif automatic:
        advice = (
            "More draws are unlikely to help: check that the data can tell the parameters apart, or firm up the priors."
        )
    else:
        advice = "Leave draws unset, or raise it, or extend the fit."
    notes = [f"Sampling was interrupted after {draws} draws a chain."] * run.interrupted
    if draws < 4:
        return False, [f"With {draws} draws a chain, convergence cannot be judged. {advice}", *notes]
    rows = np.concatenate([array.reshape(-1, len(COLUMNS)) for array in table.values()])
    ess = np.minimum(rows[:, _BULK], rows[:, _TAIL])
    disagreeing = rows[:, _RHAT] >= _rhat_limit(ess, chains)
    scarce = ess < MIN_ESS
    faults = _stuck_chains(values, run)
    faults += [fault for own in findings for fault in own.faults]
    notes += [note for own in findings for note in own.notes]
    if disagreeing.any() or scarce.any():
        faults += _mixing_faults(values, rows, disagreeing, scarce, advice, run)
    notes += _undefined_quantities(values, table)
    diverging = statistics["diverging"]
    if diverging.any():
        count = f"{diverging.sum()} of {diverging.size} transitions diverged"
        if too_divergent(diverging, np.nan_to_num(np.fmin.reduce(ess))):
            where = _where_divergent(values, diverging, run)
            faults.append(f"{count}{where}, so part of the posterior may be missed. {_divergence_advice(run)}")
        else:
            notes.append(f"{count}, which is too few to matter.")
    share_cut_short = statistics["reached_max_treedepth"].mean()
    if faults and share_cut_short > 0.1:
        notes.append(f"{share_cut_short:.0%} of trajectories were cut short: some direction is barely identified.")
    return not faults, faults + notes


def _rhat_limit(ess: np.ndarray, chains: int) -> np.ndarray:
    """1.01; or, among many quantities, what chance alone gives once in a hundred fits, up to 1.03."""
    count = np.isfinite(ess).sum()
    if count < _MANY:
        return np.full(len(ess), MAX_RHAT)
    # R-hat squared is about 1 + chi-squared / ESS. Its quantile is Wilson and Hilferty's.
    df = 2 * chains - 1
    chi_squared = df * (1 - 2 / (9 * df) + NormalDist().inv_cdf(1 - 0.005 / count) * np.sqrt(2 / (9 * df))) ** 3
    folded_ess = ess / 2  # R-hat also covers distances from the median, which mix about half as fast as the tails
    return np.clip(np.sqrt(1 + chi_squared * (df + 1) / df / folded_ess), MAX_RHAT, 1.03)


def _locate(values: Mapping[str, np.ndarray], row: int, run: Run) -> tuple[str, np.ndarray]:
    """The label and the draws of one row of the table."""
    for name, array in values.items():
        size = array[0, 0].size
        if row < size:
            index = np.unravel_index(row, array.shape[2:])
            return run.labeller.one(name, index), array[:, :, *index].astype(float)
        row -= size
    raise IndexError(row)


def _stuck_chains(values: Mapping[str, np.ndarray], run: Run) -> list[str]:
    parameters = run.parameters
    chains, draws = values[parameters[0]].shape[:2]
    still = np.ones(chains, bool)
    for name in parameters:
        rows = values[name].reshape(chains, draws, -1)[still]
        still[still] = (rows == rows[:, :1]).all((1, 2))
    if not still.any():
        return []
    stuck = np.flatnonzero(still) + run.first_index
    return [
        f"Chain {listing(stuck)} is stuck: {listing(parameters, 3)} never changed. Look for a spike or "
        "a hard edge in the density, or try other inits."
    ]


def _mixing_faults(
    values: Mapping[str, np.ndarray],
    rows: np.ndarray,
    disagreeing: np.ndarray,
    scarce: np.ndarray,
    advice: str,
    run: Run,
) -> list[str]:
    def others(flags: np.ndarray) -> str:
        return f" (and {flags.sum() - 1} more)" if flags.sum() > 1 else ""

    if disagreeing.any():
        row = int(np.argmax(np.where(disagreeing, rows[:, _RHAT], 0)))
        label, draws = _locate(values, row, run)
        start = f"The chains disagree about {label}{others(disagreeing)}: R-hat is {rows[row, _RHAT]:.3f}."
        return [f"{start} {_explain_disagreement(draws, run) or advice}"]
    ess = np.where(scarce, np.minimum(rows[:, _BULK], rows[:, _TAIL]), np.inf)
    label, _ = _locate(values, int(ess.argmin()), run)
    return [f"{label}{others(scarce)} has only {ess.min():.0f} effective draws, and needs {MIN_ESS}. {advice}"]


def _explain_disagreement(draws: np.ndarray, run: Run) -> str | None:
    with np.errstate(all="ignore"):
        means = draws.mean(1)
        spread = np.median(draws.std(1))
        early, late = np.array_split(draws, 2, 1)
        drift = np.abs(late.mean(1) - early.mean(1))
        size = np.abs(draws).max()
    if size > 1e8 and not spread < 1e-3 * size:
        return (
            f"It is drifting off to infinity (it reached {size:.1e}), so the posterior is probably improper. Give it a "
            "proper prior; with a binary response, look for a covariate that separates the outcomes."
        )
    if np.ptp(means) > 4 * spread and np.median(drift) <= spread:
        ordering = "sort()" if run.is_bugs else "jb.ordered"
        return (
            f"They sit in different modes, around {listing(f'{mean:.3g}' for mean in np.sort(means))}. If the modes "
            f"only swap labels, order them with {ordering}; otherwise the data allow more than one answer."
        )
    return None


def _divergence_advice(run: Run) -> str:
    if run.is_bugs:
        return "Firm up vague priors on scales and precisions, and write any bound on a node in its prior, with T()."
    return (
        "Give random effects named priors, so that they can be reparameterised; declare every bound as a support; or "
        "firm up vague priors on scales."
    )


def _where_divergent(values: Mapping[str, np.ndarray], diverging: np.ndarray, run: Run) -> str:
    """Names the parameter that is most unusual where the divergences happened."""
    own = {name: values[name] for name in run.parameters}
    shares = []
    for array in own.values():
        rows = array.reshape(diverging.size, -1)
        typical = np.median(rows[diverging.ravel()], 0)
        shares.append(((rows < typical).mean(0) + (rows <= typical).mean(0)) / 2)
    share = np.concatenate(shares)
    row = int(np.abs(share - 0.5).argmax())
    return f", mostly where {_locate(own, row, run)[0]} is {'small' if share[row] < 0.5 else 'large'}"


def _undefined_quantities(values: Mapping[str, np.ndarray], table: Table) -> list[str]:
    """Quantities that are not finite in some draws only. Those that never are come from missing data."""
    names = []
    for name, array in values.items():
        if not np.isfinite(table[name][..., 0]).all():
            finite = np.isfinite(array)
            names += [name] if np.any(finite.any((0, 1)) & ~finite.all((0, 1))) else []
    return [f"{listing(names)}: some draws are NaN or infinite, so there are no diagnostics for them."] if names else []
