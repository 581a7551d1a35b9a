"""What the commands share: their options, and the loading of models and data."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.errors import InputError
from jaxbugs.model.model import Model

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A Python file that defines `model`, or a folder with one.")
]
Inits = Annotated[list[Path] | None, typer.Option(help="A file of starting values, for one chain or several.")]
Monitor = Annotated[str | None, typer.Option(help="Names to report, with commas between.")]
Chains = Annotated[int | None, typer.Option(help="4 unless set.")]
Draws = Annotated[int | None, typer.Option(help="Kept draws a chain. Unset, as many as convergence needs.")]
Warmup = Annotated[int | None, typer.Option(help="Warm-up transitions a chain. Unset, as many as the model needs.")]
Thin = Annotated[int, typer.Option(help="Keep every n-th transition.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same draws.")]
KernelName = Annotated[str, typer.Option(help="auto, nuts, hmc or slice.")]
Device = Annotated[str, typer.Option(help="auto, cpu or gpu.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def split_names(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def load_model(path: Path) -> Model:
    file = path / "model.py" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no model file {file}.")
    if file.suffix != ".py":
        raise InputError(f"The model must be a Python file that defines `model`, not {file}.")
    sys.path.insert(0, str(file.parent))  # as for any script, so that it can import its neighbours
    try:
        model = runpy.run_path(str(file), run_name="jaxbugs_model").get("model")
    except Exception as error:
        raise InputError(describe_failure(error) or f"{file}: {error}") from error
    if not isinstance(model, Model):
        raise InputError(f"{file} must define `model` as a jb.Model.")
    return model


def describe_failure(error: Exception) -> str | None:
    """The error with its place, if it arose in a model file."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "jaxbugs_model"
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else None


def default_data(model: Path) -> list[Path]:
    """An example folder brings its own data."""
    return [file for file in (model / "data.json", model / "data.csv") if model.is_dir() and file.is_file()][:1]
