"""One self-contained HTML page about one or more fits."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from importlib import resources
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxbugs.checks.comparison import compare
from jaxbugs.checks.groups import By
from jaxbugs.checks.review import Review, review
from jaxbugs.files import PathLike, require_writable, write_text
from jaxbugs.plots import draws, model_checks
from jaxbugs.plots.axes import chosen_elements, row_height, tidy
from jaxbugs.results import verdict
from jaxbugs.results.fit import Fit
from jaxbugs.results.text import format_cell

_MOST_ROWS = 2000
_STYLE = resources.files("jaxbugs.plots").joinpath("report.css").read_text("utf-8")
_EXPLANATIONS = {
    "p_values": "How often a replicate's statistic reaches the data's. Below 0.025 in either column marks misfit. "
    "For a spread of totals, only the first column does.",
    "accuracy": "Observed against predicted, with 95% intervals. D = G + P is the posterior predictive loss.",
    "criteria": "For comparing models of the same data: lower is better.",
}


def report(
    fits: Fit | Mapping[str, Fit], path: PathLike, *, var: str | None = None, by: By = None, overwrite: bool = False
) -> None:
    """Write the verdict, convergence, estimates and checks of each fit; and for several, their comparison."""
    require_writable(path, overwrite)
    named = {"Fit": fits} if isinstance(fits, Fit) else dict(fits)
    parts = ["<h1>jaxbugs report</h1>"]
    if len(named) > 1 and all(fit.model for fit in named.values()):
        table = compare(named, var=var)
        rows = [{"": column} | {str(name): value for name, value in table[column].items()} for column in table]
        picture = _picture(1, lambda axes: model_checks.comparison(table, ax=axes[0]), row_height(2 * len(table)))
        parts += ["<h2>Comparison</h2>", picture, _table(rows), *_notes(table.attrs["warnings"])]
    for name, fit in named.items():
        parts += [
            f"<h2>{escape(str(name))}</h2>",
            *_fit_section(fit, review(fit, var=var, by=by) if fit.model else None),
        ]
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>jaxbugs report</title>'
    body = "\n".join(parts)
    write_text(
        path,
        f'<!DOCTYPE html>\n<html lang="en"><head>{head}<style>{_STYLE}</style></head><body>\n{body}\n</body></html>\n',
        overwrite,
    )


def _fit_section(fit: Fit, checked: Review | None) -> Iterator[str]:
    unchecked = [f"The sampler {'converged' if fit.converged else 'did not converge'}.", *fit.warnings]
    lines = checked.verdict if checked else [*unchecked, "Without the model, its fit to the data was not checked."]
    misfit = checked and any(row["misfit"] for row in checked.tables()["p_values"])
    yield f'<div class="verdict {"failed" if not fit.converged else "misfit" if misfit else ""}">'
    yield "".join(f"<p>{escape(line)}</p>" for line in lines) + "</div>"

    columns, rows = fit.summary_rows()
    [ess], [rhat] = verdict.worst({"reported": rows[None]})
    chains, length = fit.stats["lp"].shape
    yield "<h3>Convergence</h3>"
    yield from _notes(
        [
            f"{chains} chains of {length} draws, by {fit.kernel}, from seed {fit.run.seed}. The largest R-hat is "
            f"{rhat:.3f} (wanted: below {verdict.MAX_RHAT}) and the least effective sample size is {ess:.0f} (wanted: "
            f"{verdict.MIN_ESS}). Divergences: {fit.stats['diverging'].sum()}.",
            *(warning for warning in fit.warnings if warning not in lines),
        ]
    )
    shown = list(chosen_elements(fit, None, 6))
    yield _picture(len(shown), lambda axes: draws.trace(fit, shown, axes=axes))
    yield "<h3>Estimates</h3>"
    yield _picture(len(shown), lambda axes: draws.density(fit, shown, axes=axes))
    yield _table(
        [
            {"": label} | dict(zip(columns, row, strict=True))
            for label, row in zip(fit.labels(), rows[: _MOST_ROWS + 1].tolist(), strict=False)
        ]
    )
    if checked:
        yield from _checks_section(fit, checked)


def _checks_section(fit: Fit, checked: Review) -> Iterator[str]:
    yield "<h3>Checks</h3>"
    for name, near in checked.accuracy.items():
        results = [result for result in checked.p_values[name] if np.ndim(result.value) == 0]

        def draw(axes: Sequence[Any], name: str = name, near: Any = near, results: Any = results) -> None:
            model_checks.replicates(fit, var=name, ax=axes[0])
            model_checks.accuracy(near, ax=axes[1])
            for ax, result in zip(axes[2:], results, strict=True):
                model_checks.p_value(result, ax=ax)

        yield _picture(2 + len(results), draw, 2.7)
    for title, rows in checked.tables().items():
        yield from (*_notes([_EXPLANATIONS[title]]), _table(rows)) if rows else ()
    yield from _notes(checked.warnings)


def _notes(lines: Sequence[str]) -> list[str]:
    return [f'<p class="note">{escape(line)}</p>' for line in lines]


def _table(rows: list[dict[str, Any]]) -> str:
    head = "".join(f"<th>{escape(column)}</th>" for column in rows[0])
    body = ("".join(f"<td>{escape(format_cell(*cell))}</td>" for cell in row.items()) for row in rows[:_MOST_ROWS])
    more = _notes([f"Only the first {_MOST_ROWS} rows are shown."])[0] * (len(rows) > _MOST_ROWS)
    return f'<div class="table"><table><tr>{head}</tr><tr>{"</tr><tr>".join(body)}</tr></table></div>{more}'


def _picture(count: int, draw: Callable[[Sequence[Any]], Any], height: float = 2.0) -> str:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(3.3 * columns, 5), height * rows), layout="constrained")
    draw([tidy(figure.add_subplot(rows, columns, place + 1)) for place in range(count)])
    figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    source = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="plots" width="{figure.get_figwidth() * 100:.0f}" src="data:image/png;base64,{source}">'
