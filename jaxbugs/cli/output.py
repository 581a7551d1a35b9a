"""Results as text or as JSON."""

import json
import math
import sys
from typing import Any

import numpy as np

from jaxbugs.results.diagnostics import COLUMNS
from jaxbugs.results.fit import Fit, Names
from jaxbugs.results.fits import Fits, Record
from jaxbugs.results.text import format_table, printable

BAD_INPUT, UNTRUSTED, INTERRUPTED = 2, 3, 130


def tell(message: object) -> None:
    print(printable(message), file=sys.stderr)


def print_rows(rows: list[dict[str, Any]]) -> None:
    print(format_table(list(rows[0]), (list(row.values()) for row in rows)), end="\n\n")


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
        return {"fits": records, "failed": result.failed}
    columns, rows = result.summary_rows(names, hdi)
    nodes = (dict(zip(columns, row, strict=True)) for row in rows.tolist())
    return verdict(result, result.run.seed) | {"nodes": dict(zip(result.labels(names), nodes, strict=True))}
