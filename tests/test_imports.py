"""Imports run one way."""

import ast
import graphlib
import re

from oracles.examples import ROOT

LAYERS = ["model", "latent", "dist", "bugs", "data", "results", "sampling", "batch", "checks", "plots", "cli"]
IMPORTS_BENCH = r"(?m)^\s*(from|import) bench\b"
# `fit.extend` is a method, so it reaches up when it is called.
ALLOWED = {("jaxbugs.results.fit", "jaxbugs.sampling.extension")}


def imports(nodes_of):
    for path in (ROOT / "jaxbugs").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in nodes_of(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxbugs"):
                is_package = (ROOT / node.module.replace(".", "/")).is_dir()
                yield from ((module, node.module + f".{alias.name}" * is_package) for alias in node.names)


def test_no_package_imports_a_higher_one():
    def level(module):
        return LAYERS.index(name) if (name := module.split(".")[1]) in LAYERS else None

    pairs = {pair for pair in imports(ast.walk) if None not in map(level, pair)}
    assert {(module, source) for module, source in pairs if level(source) > level(module)} == ALLOWED


def test_no_modules_import_each_other_as_they_load():
    order = graphlib.TopologicalSorter()
    for module, source in imports(lambda tree: tree.body):
        order.add(module, source)
    assert "jaxbugs.errors" in list(order.static_order())


def test_only_the_harness_s_own_tests_import_it():
    importers = {path.parent.name for path in ROOT.glob("tests/**/*.py") if re.search(IMPORTS_BENCH, path.read_text())}
    assert importers == {"bench"}
