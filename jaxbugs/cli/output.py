"""Results as text, JSON, CSV or pictures, and the exit status that goes with them."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import typer

from jaxbugs.errors import InputError
from jaxbugs.files import replacing, require_writable
from jaxbugs.results.diagnostics import COLUMNS
from jaxbugs.results.fit import Fit, Names
from jaxbugs.results.fits import Fits, Record
from jaxbugs.results.text import format_table, printable, write_csv

BAD_INPUT, UNTRUSTED, INTERRUPTED = 2, 3, 130


def tell(message: object) -> None:
    print(printable(message), file=sys.stderr)


def print_rows(rows: list[dict[str, Any]]) -> None:
    print(format_table(list(rows[0]), (list(row.values()) for row in rows)), end="\n\n")


def finish(fits: Iterable[Fit | Fits]) -> None:
    if not all(fit.converged for fit in fits):
        raise typer.Exit(UNTRUSTED)


def table_rows(table: Any) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows of a DataFrame."""
    content = table.to_dict("split")
    return content["columns"], content["data"]


def show_table(table: Any, title: str, output: Path | None, overwrite: bool, as_json: bool) -> None:
    """A DataFrame. In plain text, its warnings come once each, beneath it."""
    if output:
        write_csv(output, *table_rows(table), overwrite)
        tell(f"Wrote {output}")
    if as_json:
        print_json({title: table.to_dict("records")})
        return
    if not output:
        print(format_table(*table_rows(table.drop(columns="warnings", errors="ignore"))))
    for name, warning in dict.fromkeys(zip(table.iloc[:, 0], table.get("warnings", ()), strict=False)):
        if warning:
            print(printable(f"{name}: {warning}"))


def require_picture(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"The picture's name must end in .png, .svg or .pdf, but is {path}.")
    require_writable(path, overwrite)


def save_picture(axes: Any, path: Path, overwrite: bool) -> None:
    with replacing(path, overwrite) as scratch:
        np.ravel(axes)[0].figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=300)
    tell(f"Wrote {path}")


def print_json(content: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(content)))


def result_record(result: Fit | Fits, names: Names = None, hdi: float | None = None) -> dict[str, Any]:
    def verdict(fit: Fit | Record, seed: int) -> dict[str, Any]:
        return {"converged": fit.converged, "warnings": fit.warnings, "kernel": fit.kernel, "seed": seed, "nodes": {}}

    if isinstance(result, Fits):
        records = {name: verdict(record, result.seed) for name, record in result.records.items()}
        for name, label, *row, _ in result.rows(names):
            records[name]["nodes"][label] = dict(zip(COLUMNS, row, strict=True))
        whole = {"converged": result.converged, "interrupted": result.interrupted, "warnings": result.warnings}
        return whole | {"fits": records, "failed": result.failed}
    columns, rows = result.summary_rows(names, hdi)
    nodes = (dict(zip(columns, row, strict=True)) for row in rows.tolist())
    return verdict(result, result.run.seed) | {"nodes": dict(zip(result.labels(names), nodes, strict=True))}
