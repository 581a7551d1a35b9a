"""The command that shows how a model was understood."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbugs import explanation
from jaxbugs.cli import inputs
from jaxbugs.cli.output import print_json, require_picture, save_picture
from jaxbugs.data.readers import read_data
from jaxbugs.loading import load_model


def explain(
    model: inputs.ModelPath,
    data: inputs.DataPaths = None,
    dialect: inputs.Dialect = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Draw the graph as PNG, SVG or PDF.")] = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Print each node of a model, how it is sampled, and what it depends on."""
    if output:
        require_picture(output, overwrite)
    with inputs.quiet_model():
        result = explanation.explain(
            load_model(model, dialect=dialect), read_data(*data or inputs.default_data(model), dialect=dialect)
        )
    if output:
        from jaxbugs import plots

        save_picture(plots.graph(result), output, overwrite)
    print_json(
        {"nodes": [entry._asdict() for entry in result.entries], "warnings": result.warnings}
    ) if as_json else print(result)
