"""What the commands share: their options, and the loading of models and data."""

import contextlib
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbugs.batch.folder import load_batch
from jaxbugs.cli.output import tell
from jaxbugs.errors import ConvergenceWarning, InputError, unknown_name
from jaxbugs.files import require_writable
from jaxbugs.loading import load_model
from jaxbugs.model.model import Model
from jaxbugs.results.fit import Fit
from jaxbugs.results.fits import Fits
from jaxbugs.results.storage import load

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A BUGS file, a Python file that defines `model`, or a folder with one.")
]
FitPaths = Annotated[list[Path], typer.Argument(metavar="FIT...", help="Saved fits, or the output folders of batches.")]
FitPath = Annotated[Path, typer.Argument(metavar="FIT", help="A saved fit, or the output folder of a batch.")]
FitModel = Annotated[Path, typer.Option(help="The model that made the fit.")]
Only = Annotated[str | None, typer.Option(metavar="NAME", help="One data set of each batch.")]
TableOutput = Annotated[Path | None, typer.Option("--output", "-o", help="Write the whole table as CSV.")]
Models = Annotated[
    list[Path] | None, typer.Option("--model", help="The model of all the fits, or one for each, in order.")
]
Var = Annotated[str | None, typer.Option(help="One observed variable. Unset, all of them.")]
By = Annotated[str | None, typer.Option(help="A data entry whose values are groups, or the number of an axis.")]
Inits = Annotated[list[Path] | None, typer.Option(help="A file of starting values, for one chain or several.")]
Monitor = Annotated[str | None, typer.Option(help="Names to report, with commas between.")]
Chains = Annotated[int | None, typer.Option(help="4 unless set.")]
Draws = Annotated[int | None, typer.Option(help="Kept draws a chain. Unset, as many as convergence needs.")]
Warmup = Annotated[int | None, typer.Option(help="Warm-up transitions a chain. Unset, as many as the model needs.")]
Thin = Annotated[int, typer.Option(help="Keep every n-th transition.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same draws.")]
KernelName = Annotated[str, typer.Option(help="auto, nuts, hmc or slice.")]
Device = Annotated[str, typer.Option(help="auto, cpu or gpu.")]
Dialect = Annotated[str | None, typer.Option(help="jags or openbugs, where BUGS files could be read both ways.")]
DataPaths = Annotated[list[Path] | None, typer.Argument(help="Data files, which are merged.")]
FitOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="Save the fit as netCDF. The same command resumes a broken run.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def split_names(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def default_data(model: Path) -> list[Path]:
    """An example folder brings its own data."""
    return [file for file in (model / "data.json", model / "data.csv") if model.is_dir() and file.is_file()][:1]


def groups(by: str | None) -> str | int | None:
    return int(by) if by and by.isdigit() else by


def require_free(output: Path | None, overwrite: bool) -> None:
    if output:
        require_writable(output, overwrite)


def require_single(results: Iterable[Fit | Fits], refusal: str) -> None:
    if any(isinstance(result, Fits) for result in results):
        raise InputError(f"{refusal} Choose a data set with --only.")


def quiet_model() -> contextlib.AbstractContextManager[Any]:
    """Whatever the model prints must not spoil the results."""
    return contextlib.redirect_stdout(sys.stderr)


def load_results(paths: list[Path], models: list[Path] | None, dialect: str | None, only: str | None) -> dict[str, Any]:
    """Fits and batches, by a short title."""
    if models and len(models) not in (1, len(paths)):
        raise InputError(f"There are {len(paths)} fits and {len(models)} models. Give --model once, or once a fit.")
    with quiet_model():
        loaded = [load_model(path, dialect=dialect) for path in models] if models else [None]
    is_distinct = len({path.stem for path in paths}) == len(paths)
    return {
        path.stem if is_distinct else str(path): _load_result(path, loaded[place % len(loaded)], only)
        for place, path in enumerate(paths)
    }


def _load_result(path: Path, model: Model | None, only: str | None) -> Fit | Fits:
    """What opening it finds is told at once, since not every command prints a verdict."""
    with warnings.catch_warnings(action="always", category=ConvergenceWarning), quiet_model():
        if only is None and not path.is_dir():
            return load(path, model)
        fits = load_batch(path, model)
    if only is None:
        if fits.failed or fits.interrupted:
            tell(f"Warning: {path} is incomplete. {' '.join(fits.warnings)}")
        return fits
    for name, reason in fits.failed.items():
        if str(name) == only:
            raise InputError(f"{path} has no fit of {only}. {reason}")
    if only not in (names := {str(name): name for name in fits}):
        raise unknown_name(f"fitted data set in {path} named", only, names)
    return fits[names[only]]
