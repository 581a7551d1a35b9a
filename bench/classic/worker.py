"""Fits one BUGS model on default settings. Arguments: output path, seed, monitor, model, inits or "", data..."""

import sys
import time
import warnings

import numpy as np

import jaxbugs as jb
from jaxbugs.data.readers import read_inits

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, seed, monitor, model_file, inits, *data = sys.argv[1:]
    times = []
    for _ in range(2):  # the second fit compiles nothing
        began = time.perf_counter()
        fit = jb.sample(
            jb.from_bugs(model_file),
            jb.read_data(*data),
            inits=read_inits(*filter(None, [inits])),
            monitor=monitor.split(","),
            seed=int(seed),
        )
        columns, rows = fit.summary_rows()
        times.append(time.perf_counter() - began)
    record = {"kernel": fit.kernel, "converged": fit.converged, "warnings": " ".join(fit.warnings)}
    np.savez(path, seconds=times, labels=fit.labels(), **dict(zip(columns, rows.T, strict=True)), **record)
