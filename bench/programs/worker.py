"""Compares the programs of a range of seeds, prints each failure, and appends a line for each seed to a file."""

import gc
import json
import sys

from oracles.programs.comparison import compare
from oracles.programs.generator import generate

XLA_EVERY = 50  # programs

if __name__ == "__main__":
    path = sys.argv[1]
    seeds = range(int(sys.argv[2]), int(sys.argv[3]))
    gc.freeze()  # collections would otherwise take a fifth of the time, going over JAX's caches
    gc.set_threshold(100_000)
    programs = [generate(seed) for seed in seeds]
    for seed, program, verdict in zip(seeds, programs, compare(programs, XLA_EVERY), strict=True):
        if verdict.disagreements:
            print(f"\nSeed {seed}:", *verdict.disagreements, program.as_source(), sep="\n", flush=True)
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps({"seed": seed} | verdict._asdict()), file=file)
