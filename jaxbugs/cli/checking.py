"""The commands that check and compare saved fits."""

import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import UNTRUSTED, print_json, print_rows, tell
from jaxbugs.errors import InputError
from jaxbugs.loading import load_model
from jaxbugs.results.fit import Fit
from jaxbugs.results.storage import load
from jaxbugs.results.text import printable

Models = Annotated[
    list[Path] | None, typer.Option("--model", help="The model of all the fits, or one for each, in order.")
]
Var = Annotated[str | None, typer.Option(help="One observed variable. Unset, all of them.")]
By = Annotated[str | None, typer.Option(help="A data entry whose values are groups, or the number of an axis.")]


def _load(paths: list[Path], models: list[Path] | None) -> dict[str, Fit]:
    if models and len(models) not in (1, len(paths)):
        raise InputError(f"There are {len(paths)} fits and {len(models)} models. Give --model once, or once a fit.")
    with contextlib.redirect_stdout(sys.stderr):
        loaded = [load_model(path) for path in models] if models else [None]
    is_distinct = len({path.stem for path in paths}) == len(paths)
    return {
        path.stem if is_distinct else str(path): load(path, loaded[i % len(loaded)]) for i, path in enumerate(paths)
    }


def _groups(by: str | None) -> str | int | None:
    return int(by) if by and by.isdigit() else by


def _finish(fits: Iterable[Fit]) -> None:
    if not all(fit.converged for fit in fits):
        raise typer.Exit(UNTRUSTED)


def check(
    fits: inputs.FitPaths,
    model: Models = None,
    var: Var = None,
    by: By = None,
    statistics: Annotated[str | None, typer.Option(help="Built-in statistics, with commas between.")] = None,
    seed: inputs.Seed = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print p-values, observed against predicted, DIC, WAIC and LOO."""
    from jaxbugs.checks import review

    loaded, records = _load(fits, model), {}
    for name, fit in loaded.items():
        with contextlib.redirect_stdout(sys.stderr):
            result = review(fit, var=var, by=_groups(by), statistics=inputs.split_names(statistics), seed=seed)
        records[name] = {
            "converged": fit.converged,
            "verdict": result.verdict,
            "warnings": result.warnings,
        } | result.tables()
        if not as_json:
            print(f"{printable(name)}\n")
            for rows in filter(None, result.tables().values()):
                print_rows(rows)
            print(printable("\n".join([*result.verdict, *result.warnings, ""])))
    if as_json:
        print_json({"fits": records} if len(records) > 1 else records.popitem()[1])
    _finish(loaded.values())


def compare(
    fits: inputs.FitPaths,
    model: Models = None,
    criterion: Annotated[str, typer.Option(help="What ranks the models: loo, waic or dic.")] = "loo",
    penalty: Annotated[str, typer.Option(help="DIC's: plug_in, plummer or half_variance.")] = "plug_in",
    var: Var = None,
    by: By = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print one table over several models of the same data, best first."""
    from jaxbugs import checks

    loaded = _load(fits, model)
    with contextlib.redirect_stdout(sys.stderr):
        table = checks.compare(loaded, criterion=criterion, penalty=penalty, var=var, by=_groups(by))
    if as_json:
        print_json({"models": table.to_dict("index"), **table.attrs})
    else:
        print_rows([{"": column, **table[column].to_dict()} for column in table])
        print(printable("\n".join(table.attrs["warnings"])))
    _finish(loaded.values())


def report(
    fits: inputs.FitPaths,
    model: Models = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Unset, the first fit's name with .html.")
    ] = None,
    var: Var = None,
    by: By = None,
    overwrite: inputs.Overwrite = False,
) -> None:
    """Write one HTML page with the verdict, convergence, estimates and checks."""
    from jaxbugs import plots

    loaded, output = _load(fits, model), output or fits[0].with_suffix(".html")
    plots.report(loaded, output, var=var, by=_groups(by), overwrite=overwrite)
    tell(f"Wrote {output}")
    _finish(loaded.values())
