"""The commands that make and show fits."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.cli import inputs
from jaxbugs.cli.output import UNTRUSTED, fit_record, print_json
from jaxbugs.data.readers import read_data, read_inits
from jaxbugs.files import require_writable
from jaxbugs.loading import load_model
from jaxbugs.results.storage import load
from jaxbugs.sampling.single import sample


def run(
    model: inputs.ModelPath,
    data: Annotated[list[Path] | None, typer.Argument(help="Data files, which are merged.")] = None,
    inits: inputs.Inits = None,
    monitor: inputs.Monitor = None,
    chains: inputs.Chains = None,
    draws: inputs.Draws = None,
    warmup: inputs.Warmup = None,
    thin: inputs.Thin = 1,
    seed: inputs.Seed = None,
    kernel: inputs.KernelName = "auto",
    device: inputs.Device = "auto",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the fit as netCDF.")] = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Fit a model to one data set, and print the summary."""
    if output:
        require_writable(output, overwrite)
    with contextlib.redirect_stdout(sys.stderr):  # whatever the model prints must not spoil the results
        fit = sample(
            load_model(model),
            read_data(*data or inputs.default_data(model)),
            inits=read_inits(*inits or []),
            monitor=inputs.split_names(monitor),
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
            seed=seed,
            kernel=kernel,
            device=device,
        )
    try:
        if output:
            fit.save(output, overwrite=overwrite)
    finally:  # the summary survives a full disk, and the file survives a closed pipe
        print_json(fit_record(fit)) if as_json else print(fit.to_text())
    if not fit.converged:
        raise typer.Exit(UNTRUSTED)


def summary(
    fits: inputs.FitPaths,
    monitor: inputs.Monitor = None,
    hdi: Annotated[float | None, typer.Option(help="Add the shortest interval of this mass.")] = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print the summary of saved fits."""
    loaded, names = {str(path): load(path) for path in fits}, inputs.split_names(monitor)
    if as_json:
        records = {path: fit_record(fit, names, hdi) for path, fit in loaded.items()}
        print_json({"fits": records} if len(records) > 1 else records.popitem()[1])
    for path, fit in {} if as_json else loaded.items():
        print(f"\n{path}\n" if len(loaded) > 1 else "", end="")
        print(fit.to_text(names, hdi))
    if not all(fit.converged for fit in loaded.values()):
        raise typer.Exit(UNTRUSTED)
