"""The commands that check and compare saved fits."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import finish, print_json, print_rows, show_table, table_rows
from jaxbugs.results.fits import Fits
from jaxbugs.results.text import printable, write_csv


def _single_fits(loaded: dict[str, Any], members: Callable[[Fits], Callable[[Any], Any]]) -> Iterator[tuple[str, Any]]:
    """Each fit, and each member of a batch."""
    for title, result in loaded.items():
        if isinstance(result, Fits):
            member = members(result)
            yield from ((f"{title}: {name}" if len(loaded) > 1 else str(name), member(name)) for name in result)
        else:
            yield title, result


def check(
    fits: inputs.FitPaths,
    model: inputs.Models = None,
    only: inputs.Only = None,
    var: inputs.Var = None,
    by: inputs.By = None,
    dialect: inputs.Dialect = None,
    statistics: Annotated[str | None, typer.Option(help="Built-in statistics, with commas between.")] = None,
    seed: inputs.Seed = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print p-values, observed against predicted, DIC, WAIC and LOO."""
    from jaxbugs.checks import review
    from jaxbugs.checks.batches import posteriors_of

    loaded, records = inputs.load_results(fits, model, dialect, only), {}
    for name, fit in _single_fits(loaded, posteriors_of):
        with inputs.quiet_model():
            result = review(fit, var=var, by=inputs.groups(by), statistics=inputs.split_names(statistics), seed=seed)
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
    finish(loaded.values())


def compare(
    fits: inputs.FitPaths,
    model: inputs.Models = None,
    criterion: Annotated[str, typer.Option(help="What ranks the models: loo, waic, dic or kfold.")] = "loo",
    penalty: Annotated[str, typer.Option(help="DIC's: plug_in, plummer or half_variance.")] = "plug_in",
    only: inputs.Only = None,
    var: inputs.Var = None,
    by: inputs.By = None,
    dialect: inputs.Dialect = None,
    output: inputs.TableOutput = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Print one table over several models of the same data, best first."""
    from jaxbugs import checks

    inputs.require_free(output, overwrite)
    loaded = inputs.load_results(fits, model, dialect, only)
    with inputs.quiet_model():
        table = checks.compare(loaded, criterion=criterion, penalty=penalty, var=var, by=inputs.groups(by))
    if output:
        write_csv(output, *table_rows(table.reset_index()), overwrite)
    if table.index.nlevels > 1:
        brief = [column for column in table if column.endswith(criterion.lower())] + ["stacking_weight", "warnings"]
        show_table((table if as_json else table[brief]).reset_index(), "comparisons", None, False, as_json)
    elif as_json:
        print_json({"models": table.to_dict("index"), **table.attrs})
    else:
        print_rows([{"": column, **table[column].to_dict()} for column in table])
        print(printable("\n".join(table.attrs["warnings"])))
    finish(loaded.values())
