"""Imports run one way, and leave nothing behind."""

import ast
import graphlib
import os
import re
import subprocess
import sys

from oracles.examples import ROOT

LAYERS = ["model", "latent", "dist", "bugs", "data", "results", "sampling", "batch", "checks", "plots", "cli"]
IMPORTS_BENCH = r"(?m)^\s*(from|import) bench\b"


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
    assert pairs and not {(module, source) for module, source in pairs if level(source) > level(module)}


def test_no_modules_import_each_other_as_they_load():
    order = graphlib.TopologicalSorter()
    for module, source in imports(lambda tree: tree.body):
        order.add(module, source)
    assert "jaxbugs.errors" in list(order.static_order())


def test_a_model_does_not_import_binding_when_it_is_used():
    def in_functions(tree):
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        return (node for function in functions for node in ast.walk(function))

    assert ("jaxbugs.model.model", "jaxbugs.model.binding") not in set(imports(in_functions))


def test_the_compile_cache_s_folder_waits_until_a_model_is_bound(tmp_path):
    script = (
        "import os, jaxbugs as jb, jaxbugs.checks, jaxbugs.cli.main\n"
        "print(os.listdir(os.environ['HOME']))\n"
        "jb.Model({'x': jb.dist.Normal()}).bind()\n"
        "print(os.listdir(os.environ['HOME']))"
    )
    home = {"HOME": str(tmp_path), "JAXBUGS_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | home, cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["[]", "['cache']"], done.stderr


def test_only_the_harness_s_own_tests_import_it():
    importers = {path.parent.name for path in ROOT.glob("tests/**/*.py") if re.search(IMPORTS_BENCH, path.read_text())}
    assert importers == {"bench"}
