"""The manual's Python examples and its `fit`, `predict`, `evaluate` and `show` commands run."""

import re
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh"))
    return re.findall(r"^tfregress ((?:fit|predict|evaluate|show) .*)", lines, re.M)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or commands(page)],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, command):
    shutil.copytree(ROOT / "saved_models/house_prices/1", "saved_models/house_prices/1")
    exec(blocks(PAGES[0], "python")[0], {})
    assert Path("houses.csv").exists()
    names = {"__name__": "manual"}
    for example in blocks(page, "python"):
        exec(example, names)
    for line in commands(page):
        command(*shlex.split(line, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_notebook_runs_and_shows_its_figures(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 4
    predicted, true = map(float, re.findall(r"\d\.\d+", shown[-1]["text/plain"]))
    assert abs(predicted - true) < 0.15
