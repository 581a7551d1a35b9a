"""The command that predicts from saved fits."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import finish, require_picture, save_picture, show_table, tell
from jaxbugs.data.readers import read_data
from jaxbugs.results.fits import Fits


def predict(
    fit: inputs.FitPath,
    model: inputs.FitModel,
    new: Annotated[list[Path] | None, typer.Argument(help="Files of new covariates. Unset, the fitted ones.")] = None,
    only: inputs.Only = None,
    var: inputs.Var = None,
    probability: Annotated[float, typer.Option(help="The mass of each band.")] = 0.95,
    redraw: Annotated[str | None, typer.Option(help="Random effects to draw afresh, with commas between.")] = None,
    dialect: inputs.Dialect = None,
    output: inputs.TableOutput = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the curve and its bands as PNG, SVG or PDF.")] = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Predict at new covariates, with bands for the mean and for new observations."""
    from jaxbugs import checks

    inputs.require_free(output, overwrite)
    [loaded] = inputs.load_results([fit], [model], dialect, only).values()
    if plot:
        require_picture(plot, overwrite)
        inputs.require_single([loaded], "--plot is for one fit.")
    with inputs.quiet_model():
        covariates = read_data(*new, dialect=dialect) if new else None
        effects = inputs.split_names(redraw) or ()
        result = checks.predict(loaded, covariates, var=var, probability=probability, redraw=effects)
    table = result if isinstance(loaded, Fits) else result.to_frame()
    show_table(table.reset_index(drop=table.index.names == [None]), "predictions", output, overwrite, as_json)
    for warning in [] if isinstance(loaded, Fits) else result.warnings:
        tell(warning)
    if plot:
        from jaxbugs import plots

        save_picture(plots.bands(result, fit=loaded), plot, overwrite)
    finish([loaded])
