"""Draws as CODA files, in the layout that JAGS writes."""

import os
import re
from pathlib import Path

from jaxbugs.files import PathLike, replacing, require_writable, write_text
from jaxbugs.results.fit import Fit


def coda_files(stem: PathLike, chains: int) -> list[Path]:
    """The index, and then each chain's."""
    return [Path(f"{os.fspath(stem)}{part}.txt") for part in ("index", *(f"chain{n + 1}" for n in range(chains)))]


def write_coda(fit: Fit, stem: PathLike, overwrite: bool) -> None:
    chains, draws = fit.stats["lp"].shape
    index, *files = coda_files(stem, chains)
    for path in (index, *files):
        require_writable(path, overwrite)
    iterations = range(fit.run.warmup + fit.run.thin, fit.run.warmup + fit.run.thin * draws + 1, fit.run.thin)
    template = "".join(f"{iteration} %r\n" for iteration in iterations)
    for chain, path in enumerate(files):
        with replacing(path, overwrite) as scratch, scratch.open("w") as file:
            for name in fit.select():
                for values in fit.draws[name][chain].reshape(draws, -1).T:
                    file.write(
                        (template % tuple(values.astype(float).tolist())).replace("nan", "NA").replace("inf", "Inf")
                    )
    labels = (re.sub(r"""[\s'"#]""", "_", label) for label in fit.labels())
    write_text(
        index,
        "".join(f"{label} {row * draws + 1} {(row + 1) * draws}\n" for row, label in enumerate(labels)),
        overwrite,
    )
