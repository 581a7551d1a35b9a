"""Models from files."""

import runpy
import sys
import traceback
from pathlib import Path

from jaxbugs.errors import InputError
from jaxbugs.files import PathLike
from jaxbugs.model.model import Model


def load_model(path: PathLike, *, dialect: str | None = None) -> Model:
    """The `model` of a Python file, which is run; or a BUGS file; or a folder's model.py or model.bug."""
    file = Path(path)
    if file.is_dir():
        file = (
            file / "model.bug"
            if (file / "model.bug").is_file() and not (file / "model.py").exists()
            else file / "model.py"
        )
    if not file.is_file():
        raise InputError(f"There is no model file {file}.")
    if file.suffix != ".py":
        from jaxbugs.bugs.model import from_bugs

        return from_bugs(file, dialect=dialect)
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
