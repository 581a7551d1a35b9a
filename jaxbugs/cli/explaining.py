"""The command that shows how a model was understood."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbugs import explanation
from jaxbugs.cli import inputs
from jaxbugs.cli.output import print_json, require_picture, save_picture
from jaxbugs.data.readers import read_data, read_inits
from jaxbugs.errors import InputError
from jaxbugs.loading import load_model
from jaxbugs.model.values import Data
from jaxbugs.results.text import printable


def explain(
    model: inputs.ModelPath,
    data: inputs.DataPaths = None,
    dialect: inputs.Dialect = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Draw the graph as PNG, SVG or PDF.")] = None,
    overwrite: inputs.Overwrite = False,
    at: Annotated[
        Path | None,
        typer.Option(help="A file of values for the unobserved nodes. List each line's term there, and the deviance."),
    ] = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print each node of a model, how it is sampled, and what it depends on."""
    if output and at:
        raise InputError("--at lists terms, and draws no graph. Leave out --output, or --at.")
    if output:
        require_picture(output, overwrite)
    with inputs.quiet_model():
        loaded = load_model(model, dialect=dialect)
        entries = read_data(*data or inputs.default_data(model), dialect=dialect)
        state = _read_state(at, dialect) if at else None
        result = explanation.explain(loaded, entries, at=state)
    if isinstance(result, explanation.TermsAtState):
        content = {"deviance": result.deviance, "terms": [line._asdict() for line in result.lines]}
    else:
        content = {"nodes": [entry._asdict() for entry in result.entries]}
        if output:
            from jaxbugs import plots

            save_picture(plots.graph(result), output, overwrite)
    if as_json:
        print_json(content | {"warnings": result.warnings})
    else:
        print(printable(result))


def _read_state(path: Path, dialect: str | None) -> Data:
    """A file of inits for several chains stands for its first."""
    return read_inits(path, dialect=dialect)[0]
