"""The commands that draw saved fits."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import finish, require_picture, save_picture, tell
from jaxbugs.errors import unknown_name

_OF_DRAWS = ("trace", "density", "autocorrelation", "rank", "caterpillar", "pairs")
_KINDS = (*_OF_DRAWS, "replicates", "accuracy")


def plot(
    kind: Annotated[str, typer.Argument(help=", ".join(_KINDS))],
    fit: inputs.FitPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="A PNG, SVG or PDF file.")],
    names: Annotated[list[str] | None, typer.Argument(help="Quantities or elements, such as b or b[1].")] = None,
    model: Annotated[Path | None, typer.Option(help="The model, for replicates and accuracy.")] = None,
    only: inputs.Only = None,
    var: inputs.Var = None,
    dialect: inputs.Dialect = None,
    overwrite: inputs.Overwrite = False,
) -> None:
    """Draw one figure. For a batch, a caterpillar shows one element across its data sets."""
    from jaxbugs import checks, plots

    if kind not in _KINDS:
        raise unknown_name("plot", kind, _KINDS)
    require_picture(output, overwrite)
    [loaded] = inputs.load_results([fit], [model] if model else None, dialect, only).values()
    if kind != "caterpillar":
        inputs.require_single([loaded], f"A plot of {kind} is for one fit.")
    if kind in _OF_DRAWS:
        axes = getattr(plots, kind)(loaded, names or None)
    else:
        axes = (
            plots.replicates(loaded, var=var)
            if kind == "replicates"
            else plots.accuracy(checks.accuracy(loaded, var=var))
        )
    save_picture(axes, output, overwrite)
    finish([loaded])


def report(
    fits: inputs.FitPaths,
    model: inputs.Models = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Unset, the first fit's name with .html.")
    ] = None,
    only: inputs.Only = None,
    var: inputs.Var = None,
    by: inputs.By = None,
    dialect: inputs.Dialect = None,
    overwrite: inputs.Overwrite = False,
) -> None:
    """Write one HTML page with the verdict, convergence, estimates and checks."""
    from jaxbugs import plots

    loaded, output = inputs.load_results(fits, model, dialect, only), output or fits[0].with_suffix(".html")
    inputs.require_single(loaded.values(), "A report is for single fits.")
    plots.report(loaded, output, var=var, by=inputs.groups(by), overwrite=overwrite)
    tell(f"Wrote {output}")
    finish(loaded.values())
