"""The `jaxbugs` command. Exit status: 0 done; 2 bad input; 3 results written, but not to be trusted."""

import atexit
import gc
import sys
import warnings

import typer

from jaxbugs.cli import checking, explaining, fitting
from jaxbugs.cli.output import BAD_INPUT, tell
from jaxbugs.errors import ConvergenceWarning, DataWarning, InputError, ReliabilityWarning, SpeedWarning
from jaxbugs.loading import describe_failure

app = typer.Typer(
    help="Fast MCMC that needs no tuning.", add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for command in (
    fitting.run,
    fitting.batch,
    explaining.explain,
    fitting.summary,
    checking.check,
    checking.compare,
    checking.report,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # collecting JAX's objects on the way out would add a tenth to a small run
    with warnings.catch_warnings():
        # These are printed with the results.
        for category in (ConvergenceWarning, DataWarning, ReliabilityWarning, SpeedWarning):
            warnings.simplefilter("ignore", category)
        try:
            app(arguments, prog_name="jaxbugs")
        except Exception as error:
            message = describe_failure(error) or (str(error) if isinstance(error, InputError | OSError) else None)
            if message is None:
                raise
            tell(f"Error: {message}")
            sys.exit(BAD_INPUT)
