"""Models from files."""

import runpy
import sys
import traceback
from pathlib import Path

from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.model import Model


def load_model(path: PathLike) -> Model:
    """The `model` of a Python file, which is run, or of the model.py in a folder."""
    file = Path(path, "model.py") if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"There is no model file {file}.")
    if file.suffix != ".py":
        raise InputError(f"The model must be a Python file that defines `model`, not {file}.")
    sys.path.insert(0, folder := str(file.parent))  # as for any script, so that it can import its neighbours
    try:
        model = runpy.run_path(str(file), run_name="jaxbugs_model").get("model")
    except Exception as error:
        raise InputError(describe_failure(error) or f"{file}: {error}") from error
    finally:
        sys.path.remove(folder)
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
