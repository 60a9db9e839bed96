"""The docs' code runs, their links lead somewhere, and they list the whole public interface."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    scope = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, scope)
        elif language == "toml":
            (tmp_path / "shown.toml").write_text(code, "utf-8")
            assert bm.Study.load("shown.toml").sweep
        else:
            done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, check=False)
            assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    names = {*bm.__all__, *bm.baselines.__all__, *bm.fewshot.__all__, *bm.testing.__all__} - {"__version__"}
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []


PUBLIC = [getattr(module, name) for module in (bm, bm.baselines) for name in module.__all__]
CLASSES = [own for own in PUBLIC if isinstance(own, type) and not issubclass(own, Exception)]


@pytest.mark.parametrize("public", [*CLASSES, bm.survey], ids=lambda own: own.__name__)
def test_every_public_class_has_an_example_that_runs(public):
    names = vars(sys.modules[public.__module__]) | {"bm": bm, "np": np, "pd": pd}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed
