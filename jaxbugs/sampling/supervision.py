"""Sees one run through to a saved fit, so that neither a crash nor Ctrl-C nor a full disk loses it."""

import contextlib
import warnings
from collections.abc import Callable
from pathlib import Path

from jaxbugs.errors import ConvergenceWarning, InputError, SaveError
from jaxbugs.files import PathLike, require_writable
from jaxbugs.results.fit import Fit
from jaxbugs.results.storage import is_interrupted
from jaxbugs.sampling.checkpoint import Checkpoint, Job
from jaxbugs.sampling.options import Options
from jaxbugs.sampling.progress import ProgressBar
from jaxbugs.sampling.watch import Watch


def supervise(
    job: Job, work: Callable[[Options, Watch], Fit], output: PathLike | None, overwrite: bool, progress: bool | None
) -> Fit:
    with contextlib.ExitStack() as stack:
        checkpoint = None
        if output is not None:
            checkpoint = Checkpoint(output, job)
            is_own = checkpoint.exists and is_interrupted(output)  # the draws that Ctrl-C left
            require_writable(output, overwrite or is_own)
            stack.enter_context(checkpoint.opened(overwrite))
        bar = stack.enter_context(ProgressBar(progress))
        watch = Watch(bar.announce, bar.tick, checkpoint)
        stack.enter_context(watch.answering_interrupts())
        fit = work((checkpoint.job if checkpoint else job).options, watch)
        if output is not None and checkpoint:
            _save(fit, output, checkpoint, is_own or (overwrite and not fit.run.interrupted))
    if not fit.converged or fit.run.interrupted:
        warnings.warn(" ".join(fit.warnings[len(job.bound.warnings) :]), ConvergenceWarning, stacklevel=3)
    return fit


def _save(fit: Fit, output: PathLike, checkpoint: Checkpoint, may_replace: bool) -> None:
    if fit.run.interrupted:
        checkpoint.flush()
        if Path(output).exists() and not may_replace:
            return  # half a run does not take the place of a whole one
    try:
        fit.save(output, overwrite=may_replace)
    except (OSError, InputError) as cause:
        error = SaveError(
            f"The fit could not be saved as {output}: {cause}. Put that right and repeat the run, which resumes from "
            "its checkpoint. In Python, the fit is also this error's `fit`."
        )
        error.fit = fit
        raise error from cause
    if not fit.run.interrupted:
        checkpoint.discard()
