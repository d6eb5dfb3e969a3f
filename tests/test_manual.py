"""The manual's examples run and print what it shows, its links work, and its tables are whole."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
import typer

import tfregress
from tests.processes import ROOT
from tfregress.cli.fit import fit

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


# A block of text that directly follows an example is its output.
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
COMMAND = re.compile(r"^tfregress ((?:fit|predict|evaluate|show|convert) .*)", re.M)
NUMBER = re.compile(r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")


def examples(page):
    found = EXAMPLE.findall(page.read_text("utf-8"))
    return [parts for parts in found if parts[0] == "python" or COMMAND.search(parts[1])]


def same_line(shown, printed):
    """Compare the words, and the numbers to a few percent. Times and spacing may differ."""
    ours, theirs = (NUMBER.split(re.sub(r"[\d.]+ m?s\b", "", line)) for line in (shown, printed))
    if ["".join(words.split()) for words in ours[::2]] != ["".join(w.split()) for w in theirs[::2]]:
        return False
    numbers = [float(number) for number in theirs[1::2]]
    return [float(number) for number in ours[1::2]] == pytest.approx(numbers, rel=0.05, abs=1e-5)


def lines_not_printed(shown, printed):
    """List the shown lines that were not printed in that order. `...` stands for any lines."""
    remaining = iter(printed.splitlines())
    lines = [line for line in shown.splitlines() if line.strip() not in ("", "...")]
    return [line for line in lines if not any(same_line(line, other) for other in remaining)]


def test_a_changed_output_is_noticed():
    printed = "term coef\narea 2.001\ntown 30.2\nin 0.31 s"
    assert lines_not_printed("term   coef\n...\ntown   30.1\nin 9.0 s", printed) == []
    assert lines_not_printed("area 2.5", printed) == ["area 2.5"]
    assert lines_not_printed("size 2.001", printed) == ["size 2.001"]


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_the_examples_print_what_is_shown(page, command, capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    shutil.copytree(ROOT / "saved_models/house_prices/1", "saved_models/house_prices/1")
    exec(next(code for _, code, _ in examples(PAGES[0]) if '"houses.csv"' in code), {})
    assert Path("houses.csv").exists()
    names = {"__name__": "manual"}
    for language, code, shown in examples(page):
        capfd.readouterr()
        if language == "python":
            exec(code, names)
            printed = capfd.readouterr().out
        else:
            runs = [command(*shlex.split(line, comments=True)) for line in COMMAND.findall(code)]
            printed = "".join(run.err + run.out for run in runs)
        assert lines_not_printed(shown, printed) == [], printed


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    ("name", "page"),
    [
        *((name, "python") for name in ("LinearRegressor", "LinearClassifier", "GradientDescent")),
        *((name, "training") for name in ("train", "batches")),
    ],
)
def test_every_argument_has_a_row_in_a_table(name, page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", text, re.M)))
    assert set(inspect.signature(getattr(tfregress, name)).parameters) <= set(listed)


def test_every_option_of_fit_has_a_row_in_a_table():
    text = "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("commands", "files"))
    listed = set(re.findall(r"--[\w-]+", "".join(re.findall(r"^\|[^|]*", text, re.M))))
    program = typer.Typer(add_completion=False)
    program.command()(fit)
    _, *options = typer.main.get_command(program).params
    assert [o.opts for o in options if listed.isdisjoint(o.opts + o.secondary_opts)] == []


def test_the_notebook_runs_and_shows_its_figures(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 4
    predicted, true = map(float, re.findall(r"\d\.\d+", shown[-1]["text/plain"]))
    assert abs(predicted - true) < 0.15
