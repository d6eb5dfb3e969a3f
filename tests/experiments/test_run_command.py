import json
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import tensorflow as tf
from tfregress.experiments import TITLES

from tests.processes import ROOT, python, run


def test_all_fourteen_run_without_any_data(command):
    out = command("run", "--epochs", 2).out
    standins = {
        path.name.removesuffix("-standin") for path in Path("saved_models").glob("*-standin")
    }
    assert len(standins) == out.count("STAND-IN") == out.count("--download") == 7
    for name in TITLES:
        folder = Path("saved_models", name + "-standin" * (name in standins), "1")
        record = json.loads((folder / "run.json").read_bytes())
        assert (record["format"], record["data"]["standin"]) == (1, name in standins)
        assert pd.read_csv(folder / "history.csv")["epoch"].tolist() == [0, 1, 2]
        assert len(list(folder.glob("*.png"))) >= 2
        assert name in out.split("exact loss")[-1]


def test_one_module_runs_quietly_and_thins_its_history(tmp_path):
    loud = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    module = [sys.executable, "-m", "experiments.quadratic_feature"]
    done = run([*module, "--out", tmp_path], cwd=ROOT, env=loud)
    history = pd.read_csv(tmp_path / "quadratic_feature/1/history.csv")
    assert (done.stderr, history["step"].iloc[-1]) == ("", 100_000)
    assert 1000 < len(history) < 1020


def test_compare_eager_and_tensorboard(command):
    out = command("run", "population_profit_sgd", "--epochs", 3, "--compare", "--eager").out
    record = json.loads(Path("saved_models/population_profit_sgd-standin/1/run.json").read_bytes())
    assert record["compare"]["weight_difference"] < 1e-12
    assert "Keras fit:" in out
    out = command("run", "quadratic_feature", "--compare", "--tensorboard").out
    assert "first 1,000 of 100,000 epochs" in out
    (events,) = Path("saved_models/tensorboard/quadratic_feature/1").iterdir()
    assert len(list(tf.data.TFRecordDataset(events))) > 1000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["noisy_line", "--learning-rate", 5], "diverged at step"),
        (["noisy_lime"], "Did you mean noisy_line"),
        (["house_prices", "--data", "absent.txt"], "absent.txt does not exist"),
        (["house_prices", "--data", "ex1data1.txt"], "has 2 columns"),
        (["population_profit", "--data-dir", "."], "about 12"),
        (["mnist_softmax", "--data", "ex1data1.txt"], "IDX"),
        (["digits_softmax", "--data", "ex1data1.txt"], "401"),
        (["noisy_line", "--data", "ex1data1.txt"], "its own data"),
        (["--data-dir", "absent"], "does not exist"),
        (["noisy_line", "--out", "ex1data1.txt"], "Cannot write"),
    ],
)
def test_mistakes_export_nothing(command, arguments, cause):
    Path("ex1data1.txt").write_text("1,2\n" * 9 + "3,about 12\n")
    assert cause in command("run", *arguments, fails=True).err
    assert not Path("saved_models").exists()


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="there is a GPU")
def test_asking_for_an_absent_gpu(command):
    assert "sees no GPU" in command("run", "--device", "gpu", fails=True).err


@pytest.mark.parametrize(
    "arguments", ["--help", "run --list", "fit absent.csv", "fit a.csv --target c", "show absent"]
)
def test_help_and_early_mistakes_need_no_tensorflow(tmp_path, arguments):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    script = """
        import sys, tfregress.cli
        try:
            tfregress.cli.main()
        except SystemExit:
            print("tensorflow" in sys.modules)
    """
    assert python(script, *arguments.split(), cwd=tmp_path).stdout.endswith("False\n")
