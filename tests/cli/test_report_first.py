"""`tfregress fit` shows its report first, and says where the model is only once it is there."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.problems import houses
from tests.processes import TFREGRESS, needs_signals, python
from tfregress import load
from tfregress.cli import training
from tfregress.export import writer

pytestmark = pytest.mark.slow


@pytest.fixture
def file(rng, tmp_path):
    frame, price = houses(rng)
    frame.assign(price=price, dear=price > price.mean()).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_the_report_is_flushed_before_any_large_library_loads(file, tmp_path):
    script = """
        import os, sys
        from tfregress.cli import main

        class Trap:
            def find_spec(name, *_):
                if name in ("tensorflow", "keras", "sklearn", "matplotlib", "numba"):
                    os._exit(0)  # It flushes nothing.

        sys.meta_path.insert(0, Trap)
        main()
    """
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    shown = python(script, "fit", file, "--out", tmp_path / "m", env=buffered).stdout
    assert "baseline" in shown
    assert "Model:" not in shown


@pytest.mark.parametrize(
    "options",
    [
        ["--drop", "price", "--positive", "False", "--balanced"],
        ["--drop", "dear", "--alpha", "cv"],
        ["--drop", "dear", "--auto"],
    ],
)
def test_fit_prints_what_show_does(command, file, options):
    assert command("fit", file, "--out", "m", *options).out == command("show", "m").out


def test_a_large_file_loads_tensorflow_meanwhile(command, file, monkeypatch):
    monkeypatch.setattr(training, "_LARGE", 100)
    assert command("fit", file, "--out", "m").out == command("show", "m").out


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_failed_export_names_no_folder(command, file, monkeypatch, options):
    def fill_the_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writer, "save_run", fill_the_disk)
    output = command("fit", file, "--out", "m", *options, fails=True)
    assert "No space left on device. The model was not saved." in output.err
    assert "Model:" not in output.out
    assert bool(output.out) != bool(options)
    assert not any(Path("m").iterdir())


@needs_signals
def test_a_closed_pipe_does_not_cost_the_model(file, tmp_path):
    arguments = [*TFREGRESS, "fit", file, "--out", tmp_path / "m"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert load(tmp_path / "m").classes_.tolist() == [False, True]
