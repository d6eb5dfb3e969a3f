import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.processes import ROOT, own_words, python, run
from tfregress import LinearRegressor, load
from tfregress.experiments import TITLES

pytestmark = pytest.mark.slow


def test_all_sixteen_run_without_any_data(command):
    out = command("run", "--epochs", 2).out
    standins = {
        path.name.removesuffix("-standin") for path in Path("saved_models").glob("*-standin")
    }
    assert len(standins) == out.count("STAND-IN") == out.count("--download") == 8
    assert out.count("tfregress has the same losses") == len(TITLES) - 1  # One has a table.
    for name in TITLES:
        folder = Path("saved_models", name + "-standin" * (name in standins), "1")
        record = json.loads((folder / "run.json").read_bytes())
        assert (record["format"], record["data"]["standin"]) == (4, name in standins)
        assert pd.read_csv(folder / "history.csv")["epoch"].tolist() == [0, 1, 2]
        assert len(list(folder.glob("*.png"))) >= 2
        assert name in out.split("exact loss")[-1]


def test_one_module_runs_quietly_and_thins_its_history(tmp_path):
    loud = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    module = [sys.executable, "-m", "experiments.quadratic_feature"]
    done = run([*module, "--out", tmp_path], cwd=ROOT, env=loud)
    history = pd.read_csv(tmp_path / "quadratic_feature/1/history.csv")
    assert (own_words(done.stderr), history["step"].iloc[-1]) == ("", 100_000)
    assert 1000 < len(history) < 1020


def test_compare_eager_and_tensorboard(command):
    out = command("run", "population_profit_sgd", "--epochs", 3, "--compare", "--eager").out
    record = json.loads(Path("saved_models/population_profit_sgd-standin/1/run.json").read_bytes())
    assert record["compare"]["weight_difference"] < 1e-12
    assert "Keras fit:" in out
    out = command("run", "quadratic_feature", "--compare", "--tensorboard").out
    assert "first 1,000 of 100,000 epochs" in out
    (events,) = Path("saved_models/tensorboard/quadratic_feature/1").iterdir()
    logged = list(tf.compat.v1.train.summary_iterator(str(events)))
    assert len(logged) > 1000
    assert any(b"MatMul" in event.graph_def for event in logged)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["noisy_line", "--learning-rate", 5], "diverged at step"),
        (["noisy_line", "--learning-rate", "5,6"], "Every run diverged"),
        (["noisy_line", "--learning-rate", "0,1"], "decimal point"),
        (["noisy_line", "--optimizer", "adamm"], "no optimizer"),
        (["absent.py"], "does not exist"),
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


def test_several_rates_and_optimizers_share_one_figure(command):
    options = ["--learning-rate", "0.005,0.05", "--learning-rate", 5, "--optimizer", "sgd,adam"]
    out = command("run", "noisy_line", *options).out
    assert "sgd, rate 5: Gradient descent diverged" in out
    losses = dict(re.findall(r"(\w+, rate [\d.]+): loss (\S+)", out))
    record = json.loads(Path("saved_models/noisy_line/1/run.json").read_bytes())
    assert len(losses) == 5
    assert record["metrics"]["loss"] == pytest.approx(min(map(float, losses.values())), rel=1e-5)
    assert Path("saved_models/noisy_line/1/runs.png").exists()


def test_a_lessons_folder_is_a_linear_models_and_fills_a_gap_with_the_mean(command, data_dir):
    command("run", "house_prices", "population_profit", "cosine_polynomial", "--data-dir", data_dir)
    assert_allclose(load("saved_models/house_prices").predict([[1650, 3]]), 293_251.858)
    assert_allclose(load("saved_models/population_profit").coef_, [1.1930336], rtol=1e-6)
    mean = np.loadtxt(data_dir / "course/ex1data1.txt", delimiter=",")[:, 0].mean()
    for name, column, fill in [
        ("population_profit", "population", mean),
        ("cosine_polynomial", "x", 9.5),
    ]:
        model = tf.saved_model.load(f"saved_models/{name}/1")
        answers = model.signatures["serving_default"](
            **{column: tf.constant([np.nan, fill], "float64")}
        )
        assert_allclose(
            answers["prediction"], load(f"saved_models/{name}").predict([[fill], [np.nan]])
        )
        assert_allclose(*answers["prediction"])


def changed_copy(name, old, new):
    text = (ROOT / f"experiments/{name}.py").read_text("utf-8")
    assert old in text
    Path("mine.py").write_text(text.replace(old, new), "utf-8")


def test_a_copy_with_a_huber_loss_runs_anywhere_and_is_a_regression(command):
    changed_copy("population_profit_sgd", '"mse"', "keras.losses.Huber()")
    out = run([sys.executable, "mine.py", "--epochs", 20]).stdout
    assert "exact:" not in out  # Least squares is not this loss's optimum.
    assert isinstance(load("saved_models/mine-standin"), LinearRegressor)


def test_a_copy_with_a_hidden_layer_is_exported_as_it_is(command):
    changed_copy(
        "mnist_softmax",
        "[ToUnit(), logits]",
        '[ToUnit(), keras.layers.Dense(128, activation="relu"), logits]',
    )
    command("run", "mine.py", "--epochs", 2)
    assert "Dense" in command("show", "saved_models/mine-standin").out
    assert load("saved_models/mine-standin").predict(np.zeros((2, 784))).shape == (2, 10)


def test_a_regularizer_that_is_added_to_a_lesson_is_applied(command):
    def kernel(regularizer):
        changed_copy("mnist_softmax", 'dtype="float32")', f'dtype="float32", {regularizer})')
        out = command("run", "mine.py", "--epochs", 3).out
        return np.linalg.norm(load("saved_models/mine-standin").coef_), "DIFFERS" in out

    (free, _), (held, differs) = kernel(""), kernel("kernel_regularizer=keras.regularizers.L2(5)")
    assert held < free / 3
    assert differs  # The plain TensorFlow above it has no such penalty.


def test_a_hidden_layer_in_the_first_lesson(command):
    changed_copy(
        "noisy_line", "Sequential([Affine(", 'Sequential([keras.layers.Dense(4, "tanh"), Affine('
    )
    command("run", "mine.py", "--learning-rate", 0.001)
    assert {path.name for path in Path("saved_models/mine/1").glob("*.png")} == {
        "fit.png",
        "loss.png",
    }


def test_with_validation_the_best_rate_is_the_best_there(command):
    changed_copy("overfitting", "ALPHA = 0.03", "ALPHA = 0")
    out = command("run", "mine.py", "--learning-rate", "0.02,2", "--epochs", 500).out
    record = json.loads(Path("saved_models/mine-standin/1/run.json").read_bytes())
    losses = [float(loss) for loss in re.findall(r"rate [\d.]+: val_loss (\S+)", out)]
    assert record["metrics"]["val_loss"] == pytest.approx(losses[0], rel=1e-5) != losses[1]
    assert record["settings"]["solver"]["learning_rate"] == 0.02


def test_a_lesson_in_a_file_maps_in_silence_and_a_clone_needs_no_editable_install(tmp_path):
    script = """
        import sys
        sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in repr(each)]
        import experiments.noisy_line, tfregress.cli
        tfregress.cli.main()
    """
    lesson = tmp_path / "mine.py"
    lesson.write_bytes((ROOT / "experiments/house_prices_sgd.py").read_bytes())
    done = python(script, "run", lesson, "--epochs", 2, "--out", tmp_path, cwd=ROOT)
    assert (done.stderr, "exported" in done.stdout) == ("", True)


@pytest.mark.parametrize("name", TITLES)
def test_each_lesson_opens_with_its_formulas_and_ends_with_an_exercise(name):
    text = (ROOT / f"experiments/{name}.py").read_text("utf-8")
    assert re.match(r'""".*\n\n    model .*\n    loss ', text)
    assert text.split("\n\n")[-1].startswith("# Exercise: ")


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
