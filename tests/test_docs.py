"""The manual's Python examples and jaxbugs commands run, and its links lead somewhere."""

import re
import shlex
import shutil

import matplotlib.pyplot as plt
import pytest

import jaxbugs as jb
from oracles.examples import ROOT
from tests.helpers import command

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    for file, _, heading in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", text)):
        assert (target := page.parent / (file or page.name)).exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower().replace(
            "?", ""
        )
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    for language, example in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(example, names)
        for words in map(shlex.split, re.findall(r"(?m)^jaxbugs (?!.*--scheduler)(.*)", example)):
            status, _, message = command(*words)
            assert status == 0, message
    plt.close("all")


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    methods = (name for kind in (jb.Fit, jb.Fits) for name in vars(kind) if not name.startswith("_"))
    public = {*jb.__all__, *jb.checks.__all__, *jb.plots.__all__, *methods} - {
        "model",
        "select",
        "summary_rows",
        "rows",
    }
    assert not public - set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", text))))
