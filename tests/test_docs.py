"""The manual's code runs."""

import pkgutil
import re
import runpy
from pathlib import Path

import pytest

from tests.series import write_public_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_s_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "tracker.md":
        write_public_files(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(python_blocks(page)))
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("script", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda s: s.name)
def test_an_example_runs_and_prints(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_on_a_page_exist(page):
    for name in re.findall(r"`(optmdp(?:\.\w+)+)[`(]", page.read_text()):
        assert pkgutil.resolve_name(name) is not None
