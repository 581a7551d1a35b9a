"""Draws as CODA files, in the layout that JAGS writes."""

import os
import re
from pathlib import Path

import numpy as np

from jaxbugs.files import PathLike, replacing, require_writable, write_text
from jaxbugs.results.fit import Fit


def coda_files(stem: PathLike, chains: int) -> list[Path]:
    """The index, and then each chain's."""
    return [Path(f"{os.fspath(stem)}{part}.txt") for part in ("index", *(f"chain{n + 1}" for n in range(chains)))]


def _columns(fit: Fit, name: str) -> list[tuple[str, np.ndarray]]:
    """The label and the draws, as (chain, draw), of each element of one quantity.

    For a BUGS model they are JAGS's, since R scripts reshape and index columns by position: the first index runs
    fastest, cells that the model leaves undefined are left out, and an array of one cell has no brackets.
    """
    draws, labeller = fit.draws[name], fit.run.labeller
    shape = draws.shape[2:]
    if not fit.run.is_bugs:
        return [(labeller.one(name, cell), draws[:, :, *cell]) for cell in np.ndindex(shape)]
    is_defined = ~np.isnan(draws).all((0, 1))
    cells = [backwards[::-1] for backwards in np.ndindex(shape[::-1])]
    return [
        (name if len(cells) == 1 else labeller.one(name, cell), draws[:, :, *cell])
        for cell in cells
        if is_defined[cell]
    ]


def write_coda(fit: Fit, stem: PathLike, overwrite: bool) -> None:
    """Quantities come in the order in which they were monitored, as from JAGS's command line."""
    chains, draws = fit.stats["lp"].shape
    index, *files = coda_files(stem, chains)
    for path in (index, *files):
        require_writable(path, overwrite)
    columns = [column for name in fit.select() for column in _columns(fit, name)]
    iterations = range(fit.run.warmup + fit.run.thin, fit.run.warmup + fit.run.thin * draws + 1, fit.run.thin)
    template = "".join(f"{iteration} %r\n" for iteration in iterations)
    for chain, path in enumerate(files):
        with replacing(path, overwrite) as scratch, scratch.open("w") as file:
            for _, values in columns:
                lines = template % tuple(values[chain].astype(float).tolist())
                file.write(lines.replace("nan", "NA").replace("inf", "Inf"))
    labels = (re.sub(r"""[\s'"#]""", "_", label) for label, _ in columns)
    write_text(
        index,
        "".join(f"{label} {row * draws + 1} {(row + 1) * draws}\n" for row, label in enumerate(labels)),
        overwrite,
    )
