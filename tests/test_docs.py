"""The manual's Python examples run, and its links lead somewhere."""

import re
import shutil

import matplotlib.pyplot as plt
import pytest

from bench.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore::jaxbugs.ReliabilityWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    for file, _, heading in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", text)):
        assert (target := page.parent / file).exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower()
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    plt.close("all")
