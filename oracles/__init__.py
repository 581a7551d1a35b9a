"""Answers that do not come from jaxbugs, and the means to judge against them. Tests and benchmarks share these."""
