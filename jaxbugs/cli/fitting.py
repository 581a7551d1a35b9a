"""The commands that make and show fits."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from jaxbugs.batch.sampling import sample_batch
from jaxbugs.cli import inputs
from jaxbugs.cli.cluster import dask_client
from jaxbugs.cli.output import finish, print_json, result_record
from jaxbugs.data.readers import read_data, read_inits, read_long_table
from jaxbugs.errors import SaveError
from jaxbugs.files import require_writable
from jaxbugs.loading import load_model
from jaxbugs.results.coda import coda_files
from jaxbugs.results.fit import Fit
from jaxbugs.results.fits import Fits
from jaxbugs.sampling.options import DEFAULT_CHAINS
from jaxbugs.sampling.single import sample


def run(
    model: inputs.ModelPath,
    data: inputs.DataPaths = None,
    inits: inputs.Inits = None,
    monitor: inputs.Monitor = None,
    chains: inputs.Chains = None,
    draws: inputs.Draws = None,
    warmup: inputs.Warmup = None,
    thin: inputs.Thin = 1,
    seed: inputs.Seed = None,
    kernel: inputs.KernelName = "auto",
    device: inputs.Device = "auto",
    dialect: inputs.Dialect = None,
    output: inputs.FitOutput = None,
    coda: Annotated[str | None, typer.Option(metavar="STEM", help="Write the draws as CODA files.")] = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Fit a model to one data set, and print the summary."""
    for path in coda_files(coda, chains or DEFAULT_CHAINS) if coda else ():
        require_writable(path, overwrite)
    with _shown(as_json) as made:
        fit = sample(
            load_model(model, dialect=dialect),
            read_data(*data or inputs.default_data(model), dialect=dialect),
            inits=read_inits(*inits or [], dialect=dialect),
            monitor=inputs.split_names(monitor),
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
            seed=seed,
            kernel=kernel,
            device=device,
            output=output,
            overwrite=overwrite,
        )
        made.append(fit)
        if coda and not (output and fit.run.interrupted):  # they would stand in the way of resuming
            fit.to_coda(coda, overwrite=overwrite)


def extend(
    fit: inputs.FitPath,
    model: inputs.FitModel,
    draws: Annotated[int, typer.Option(help="How many more a chain.")],
    output: inputs.FitOutput,
    only: inputs.Only = None,
    device: inputs.Device = "auto",
    dialect: inputs.Dialect = None,
    overwrite: inputs.Overwrite = False,
    as_json: inputs.AsJson = False,
) -> None:
    """Add draws to a saved fit, with no new warm-up."""
    with _shown(as_json) as made:
        [earlier] = inputs.load_results([fit], [model], dialect, only).values()
        inputs.require_single([earlier], "Only one fit can be extended.")
        made.append(earlier.extend(draws, output=output, overwrite=overwrite, device=device))


@contextlib.contextmanager
def _shown(as_json: bool) -> Iterator[list[Fit]]:
    """Prints the fit that is put in the list, even if a full disk keeps it from being written."""
    made: list[Fit] = []
    try:
        with inputs.quiet_model():
            yield made
    except SaveError as error:
        made.append(error.fit)
        raise
    finally:
        for fit in made:
            print_json(result_record(fit)) if as_json else print(fit.to_text())
    if fit.run.interrupted:
        raise KeyboardInterrupt
    finish(made)


def batch(
    model: inputs.ModelPath,
    table: Annotated[Path, typer.Argument(help="A long table, with a row for each observation.")],
    by: Annotated[str, typer.Option(help="The column that names the data sets.")],
    shared: Annotated[list[Path] | None, typer.Argument(help="Data files that every data set shares.")] = None,
    count: Annotated[str | None, typer.Option(help="A name, such as N, for each data set's number of rows.")] = None,
    inits: inputs.Inits = None,
    monitor: inputs.Monitor = None,
    chains: inputs.Chains = None,
    draws: inputs.Draws = None,
    warmup: inputs.Warmup = None,
    thin: inputs.Thin = 1,
    seed: inputs.Seed = None,
    kernel: inputs.KernelName = "auto",
    device: inputs.Device = "auto",
    dialect: inputs.Dialect = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the results. The same command resumes it.")
    ] = None,
    summaries_only: Annotated[bool, typer.Option("--summaries-only", help="Leave the draws out of it.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="The tls:// address of a Dask scheduler.")] = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Fit a model to each data set of a table, and print one summary."""
    with inputs.quiet_model(), dask_client(scheduler) as client:
        fits = sample_batch(
            load_model(model, dialect=dialect),
            read_long_table(table, by, dialect),
            by=by,
            shared=read_data(*shared or [], dialect=dialect),
            count=count,
            output=output,
            keep_draws=output is not None and not summaries_only,
            executor=client,
            inits=read_inits(*inits or [], dialect=dialect),
            monitor=inputs.split_names(monitor),
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
            seed=seed,
            kernel=kernel,
            device=device,
        )
    print_json(result_record(fits)) if as_json else print(fits.to_text(limit=40 if output else None))
    if fits.interrupted:
        raise KeyboardInterrupt
    finish([fits])


def summary(
    fits: inputs.FitPaths,
    model: inputs.Models = None,
    monitor: inputs.Monitor = None,
    only: inputs.Only = None,
    dialect: inputs.Dialect = None,
    hdi: Annotated[float | None, typer.Option(help="Add the shortest interval of this mass.")] = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Print the summary of saved fits or batches. With --model, those of an earlier release are set against it."""
    results, names = inputs.load_results(fits, model, dialect, only), inputs.split_names(monitor)
    loaded = dict(zip(map(str, dict.fromkeys(fits)), results.values(), strict=True))
    if hdi is not None:
        inputs.require_single(loaded.values(), "--hdi is for single fits.")
    if as_json:
        records = {path: result_record(fit, names, hdi) for path, fit in loaded.items()}
        print_json({"fits": records} if len(records) > 1 else records.popitem()[1])
    for path, fit in {} if as_json else loaded.items():
        print(f"\n{path}\n" if len(loaded) > 1 else "", end="")
        print(fit.to_text(names) if isinstance(fit, Fits) else fit.to_text(names, hdi))
    finish(loaded.values())
