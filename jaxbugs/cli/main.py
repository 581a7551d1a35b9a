"""The `jaxbugs` command. Exit status: 0 done; 2 bad input; 3 results not to be trusted; 130 interrupted."""

import atexit
import gc
import io
import os
import sys
import warnings

import typer

from jaxbugs.cli import checking, explaining, fitting, plotting, predicting
from jaxbugs.cli.output import BAD_INPUT, INTERRUPTED, tell
from jaxbugs.errors import ConvergenceWarning, InputError, ReliabilityWarning, SpeedWarning
from jaxbugs.loading import describe_failure

app = typer.Typer(
    help="Fast MCMC that needs no tuning.", add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for command in (
    fitting.run,
    fitting.extend,
    fitting.batch,
    explaining.explain,
    fitting.summary,
    checking.check,
    checking.compare,
    predicting.predict,
    plotting.plot,
    plotting.report,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # collecting JAX's objects on the way out would add a tenth to a small run
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe or a file may lack a letter of a species' name
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        # These are printed with the results. A doubt about the data is worth knowing before a long run.
        for category in (ConvergenceWarning, ReliabilityWarning, SpeedWarning):
            warnings.simplefilter("ignore", category)
        warnings.showwarning = lambda message, *details: tell(f"Warning: {message}")
        try:
            app(arguments, prog_name="jaxbugs")
        except SystemExit as end:
            if end.code != INTERRUPTED or arguments is not None:
                raise
            tell("Interrupted. With -o, the same command resumes.")
            sys.stdout.flush()
            os._exit(INTERRUPTED)  # without waiting for a compile or a long call that is still running
        except Exception as error:
            message = describe_failure(error) or (str(error) if isinstance(error, InputError | OSError) else None)
            if message is None:
                raise
            tell(f"Error: {message}")
            sys.exit(BAD_INPUT)
