"""The commands that check and compare saved fits."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import UNTRUSTED, print_json, print_rows, tell
from jaxbugs.errors import InputError
from jaxbugs.loading import load_model
from jaxbugs.results.fit import Fit
from jaxbugs.results.fits import Fits
from jaxbugs.results.text import printable

Models = Annotated[
    list[Path] | None, typer.Option("--model", help="The model of all the fits, or one for each, in order.")
]
Var = Annotated[str | None, typer.Option(help="One observed variable. Unset, all of them.")]
By = Annotated[str | None, typer.Option(help="A data entry whose values are groups, or the number of an axis.")]


def _load(paths: list[Path], models: list[Path] | None, dialect: str | None) -> dict[str, Any]:
    if models and len(models) not in (1, len(paths)):
        raise InputError(f"There are {len(paths)} fits and {len(models)} models. Give --model once, or once a fit.")
    with contextlib.redirect_stdout(sys.stderr):
        loaded = [load_model(path, dialect=dialect) for path in models] if models else [None]
    is_distinct = len({path.stem for path in paths}) == len(paths)
    return {
        path.stem if is_distinct else str(path): inputs.load_result(path, loaded[i % len(loaded)])
        for i, path in enumerate(paths)
    }


def _single_fits(loaded: dict[str, Any], members: Callable[[Fits], Callable[[Any], Any]]) -> Iterator[tuple[str, Any]]:
    """Each fit, and each member of a batch."""
    for title, result in loaded.items():
        if isinstance(result, Fits):
            member = members(result)
            yield from ((f"{title}: {name}" if len(loaded) > 1 else str(name), member(name)) for name in result)
        else:
            yield title, result


def _groups(by: str | None) -> str | int | None:
    return int(by) if by and by.isdigit() else by


def _finish(fits: Iterable[Fit | Fits]) -> None:
    if not all(fit.converged for fit in fits):
        raise typer.Exit(UNTRUSTED)


def check(
    fits: inputs.FitPaths,
    model: Models = None,
    var: Var = None,
    by: By = None,
    dialect: inputs.Dialect = None,
    statistics: Annotated[str | None, typer.Option(help="Built-in statistics, with commas between.")] = None,
    seed: inputs.Seed = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print p-values, observed against predicted, DIC, WAIC and LOO."""
    from jaxbugs.checks import review
    from jaxbugs.checks.batches import posteriors_of

    loaded, records = _load(fits, model, dialect), {}
    for name, fit in _single_fits(loaded, posteriors_of):
        with contextlib.redirect_stdout(sys.stderr):
            result = review(fit, var=var, by=_groups(by), statistics=inputs.split_names(statistics), seed=seed)
        records[name] = {
            "converged": getattr(fit, "fit", fit).converged,
            "verdict": result.verdict,
            "warnings": result.warnings,
        } | result.tables()
        if not as_json:
            print(f"{printable(name)}\n")
            for rows in filter(None, result.tables().values()):
                print_rows(rows)
            print(printable("\n".join([*result.verdict, *result.warnings, ""])))
    if as_json:
        print_json({"fits": records} if records.keys() != loaded.keys() or len(records) > 1 else records.popitem()[1])
    _finish(loaded.values())


def compare(
    fits: inputs.FitPaths,
    model: Models = None,
    criterion: Annotated[str, typer.Option(help="What ranks the models: loo, waic, dic or kfold.")] = "loo",
    penalty: Annotated[str, typer.Option(help="DIC's: plug_in, plummer or half_variance.")] = "plug_in",
    var: Var = None,
    by: By = None,
    dialect: inputs.Dialect = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print one table over several models of the same data, best first."""
    from jaxbugs import checks

    loaded = _load(fits, model, dialect)
    with contextlib.redirect_stdout(sys.stderr):
        table = checks.compare(loaded, criterion=criterion, penalty=penalty, var=var, by=_groups(by))
    if table.index.nlevels > 1:
        rows = table.reset_index().to_dict("records")
        print_json({"comparisons": rows}) if as_json else print_rows(rows)
    elif as_json:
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
    dialect: inputs.Dialect = None,
    overwrite: inputs.Overwrite = False,
) -> None:
    """Write one HTML page with the verdict, convergence, estimates and checks."""
    from jaxbugs import plots

    loaded, output = _load(fits, model, dialect), output or fits[0].with_suffix(".html")
    if any(isinstance(fit, Fits) for fit in loaded.values()):
        raise InputError("A report is for single fits. Name some of the files in the batch's fits folder.")
    plots.report(loaded, output, var=var, by=_groups(by), overwrite=overwrite)
    tell(f"Wrote {output}")
    _finish(loaded.values())
