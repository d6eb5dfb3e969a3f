"""Other backends, encodings and systems, and a disk that is full."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import ROOT, TFREGRESS, python, run

pytestmark = pytest.mark.slow

MODEL = ROOT / "saved_models/noisy_line/1"


def test_commands_work_under_another_backend_and_a_japanese_code_page(tmp_path):
    rows = "".join(f"{i % 7},{i % 7 * 2 + i % 3 / 4}\n" for i in range(40))
    (tmp_path / "a.csv").write_text(f"größe,値段\n{rows}", encoding="utf-8")
    environment = os.environ | {"KERAS_BACKEND": "jax", "PYTHONIOENCODING": "cp932"}
    done = run([*TFREGRESS, "fit", "a.csv"], cwd=tmp_path, env=environment, encoding="cp932")
    assert "値段" in done.stdout and "gr\\xf6\\xdfe" in done.stdout
    assert (tmp_path / "saved_models/a/1/saved_model.pb").exists()


def test_the_library_says_why_it_cannot_use_another_backend():
    script = """
        import tfregress
        try:
            import tfregress.layers
        except tfregress.TFRegressError as error:
            print(error)
    """
    said = python(script, env=os.environ | {"KERAS_BACKEND": "jax"}).stdout
    assert "the jax backend" in said and "KERAS_BACKEND=tensorflow" in said


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["show", MODEL, "--json"], ["run", "--list"], ["--help"]])
def test_a_full_disk_under_standard_output_is_one_line(arguments, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*TFREGRESS, *arguments], stdout=full, stderr=subprocess.PIPE, env=environment
        )
    assert done.returncode == 1
    assert done.stderr == b"error: Cannot write the output: No space left on device.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no broken-pipe error")
def test_a_reader_that_leaves_early_causes_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TFREGRESS, "run", "--list"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_the_tests_are_collected_without_posix_signals():
    script = """
        import signal, sys, pytest
        del signal.SIGKILL, signal.SIGSTOP, signal.SIGALRM
        sys.exit(pytest.main(["--collect-only", "-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
    """
    files = [
        path for path in ROOT.glob("tests/**/test_*.py") if "signal" in path.read_text("utf-8")
    ]
    assert "test_a_lost_worker_ends_the_other" in python(script, *files, cwd=ROOT).stdout
