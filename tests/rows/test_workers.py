"""Real worker processes on loopback."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

from tests.processes import ROOT, TFREGRESS, finish, needs_signals, program, python, workers
from tfregress import load

pytestmark = [
    pytest.mark.usefixtures("no_saved_model", "no_figures"),
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
]


def wait_for_checkpoint(process, folder):
    saves = set()
    while len(saves) < 3:
        assert process.poll() is None, process.communicate()
        saves |= {path.stat().st_mtime_ns for path in Path(folder).glob(".checkpoints/*.npz")}
        time.sleep(0.002)


def assert_same_run(one, other, rtol):
    one, other = load(one), load(other)
    pd.testing.assert_frame_equal(one.summary(), other.summary(), rtol=rtol, atol=0)
    assert one.run_.record.metrics == pytest.approx(other.run_.record.metrics, rel=1e-6)


@pytest.mark.parametrize(("count", "drop", "rtol"), [(2, "dear", 1e-8), (3, "price", 1e-6)])
def test_workers_equal_one_process(command, sales, count, drop, rtol):
    arguments = ["fit", *sales[1], "--drop", drop, "--out"]
    with workers([*TFREGRESS, *arguments, "shared"], count) as processes:
        outputs = [finish(process) for process in processes]
    command(*arguments, "alone")
    assert ["Model:" in output for output in outputs] == [True] + [False] * (count - 1)
    assert [path.name for path in Path("shared").iterdir()] == ["1"]
    assert_same_run("shared", "alone", rtol)


IN_SCOPE = """
    import numpy as np, tensorflow as tf
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    strategy = {strategy}
    from tests.problems import houses
    from tfregress import GradientDescent, LinearClassifier, LinearRegressor

    frame, price = houses(np.random.default_rng(0), 101)
    rank = getattr(strategy.cluster_resolver, "task_id", None)
    share = slice(None) if rank is None else [slice(70), slice(0), slice(70, None)][rank]
    for model, y in [
        (LinearRegressor(alpha="cv", l1_ratio=0.5), price),
        (LinearClassifier(), price // 100),
        (LinearRegressor(solver=GradientDescent(0.1, epochs=30, optimizer="adam")), price),
        (LinearClassifier(1, 0.1, 0.5, solver=GradientDescent(0.5, epochs=30)), price > 350),
    ]:
        expected = model.fit(frame, y).coef_
        with strategy.scope():
            for rows in (share, slice(None)):
                model.fit(frame[rows], y[rows])
                np.testing.assert_allclose(model.coef_, expected, 1e-7, 1e-12)
    with strategy.scope():
        model = LinearRegressor(alpha=0.1, solver=GradientDescent(0.02, 16, 60))
        model.fit(frame[share], price[share])
        print("exported", model.export("model"))
    assert model.score(frame, price) > 0.85

    import keras, tfregress
    from tests.training.models import line, numpy_descent, regression
    x, y = regression(np.random.default_rng(0), 41)
    own = slice(None) if rank is None else [slice(8), slice(8, 21), slice(21, None)][rank]
    with strategy.scope():
        data, model = tfregress.batches(x[own], y[own]), line()
        run = tfregress.train(
            model, data, "mse", keras.optimizers.SGD(1 / 8), 5, validation=data, metrics=["mse"]
        )
    coef, losses = numpy_descent(tfregress.batches(x, y), 1 / 8, 6)
    np.testing.assert_allclose(run.history["loss"], losses[:5], 1e-12)
    np.testing.assert_allclose(run.history["val_mse"], losses[1:], 1e-6)
"""


def test_uneven_shares_and_a_worker_with_no_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = IN_SCOPE.format(strategy="tf.distribute.MultiWorkerMirroredStrategy()")
    with workers(program(script), 3) as processes:
        exported = ["exported model" in finish(process) for process in processes]
    assert exported == [True, False, False]


def test_local_devices_equal_one_device(tmp_path):
    script = IN_SCOPE.format(strategy="tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1'])")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert "exported model" in python(script, cwd=tmp_path, env=environment).stdout


LONG = ["--drop", "dear", "--alpha", "cv", "--checkpoint-every", 0]


@needs_signals
@pytest.mark.parametrize("lost", [0, 1], ids=["chief", "other"])
@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"], ids=["dead", "frozen"])
def test_a_lost_worker_ends_the_other(command, sales, fate, lost):
    arguments = [*TFREGRESS, "fit", *sales[1], *LONG, "--out", "shared"]
    # The timeout also limits how much later than the other a worker may start.
    with workers([*arguments, "--worker-timeout", 7], 2) as processes:
        wait_for_checkpoint(processes[0], "shared")
        processes[lost].send_signal(getattr(signal, fate))
        assert finish(processes[1 - lost], code=1).count("error: Another worker stopped") == 1
    assert not Path("shared/1").exists()
    if (fate, lost) == ("SIGKILL", 0):
        with workers([*arguments, "--resume"], 2) as processes:
            assert "no checkpoint" not in "".join(map(finish, processes))
        command("fit", *sales[1], *LONG, "--out", "alone")
        assert_same_run("shared", "alone", 1e-8)


def test_an_absent_worker_ends_the_other(sales, tmp_path):
    arguments = [*TFREGRESS, "fit", *sales[1], "--out", tmp_path, "--worker-timeout", 3]
    with workers(arguments, 2, started=1) as (chief,):
        assert "error: Another worker did not join" in finish(chief, code=1)


def test_a_bad_cell_in_one_share_is_reported_by_all(tmp_path):
    rows = "".join(f"{i},{i % 97}\n" for i in range(300_000))
    (tmp_path / "a.csv").write_text(f"x,y\n{rows}about 12,3\n")
    with workers([*TFREGRESS, "fit", tmp_path / "a.csv", "--out", tmp_path / "m"], 2) as processes:
        assert all("about 12" in finish(process, code=1) for process in processes)


@needs_signals
@pytest.mark.parametrize(
    ("options", "stop"),
    [
        (["--drop", "price", "--alpha", "cv"], "SIGINT"),
        (
            ["--drop", "dear", "--batch-size", 2, "--epochs", 100, "--optimizer", "adam"],
            "SIGKILL",
        ),
    ],
    ids=["exact", "descent"],
)
def test_a_resumed_run_equals_an_unbroken_one(command, sales, options, stop):
    arguments = ["fit", *sales[1], *options, "--out"]
    broken = [*TFREGRESS, *map(str, arguments), "resumed", "--checkpoint-every", "0"]
    # A background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(broken, stderr=subprocess.PIPE, text=True) as process:
        wait_for_checkpoint(process, "resumed")
        process.send_signal(getattr(signal, stop))
        finish_code = process.wait(60)
        assert finish_code != 0
        assert "Traceback" not in process.stderr.read()

    assert (
        "other settings" in command(*arguments, "resumed", "--resume", "--seed", 1, fails=True).err
    )
    fewer_files = ["fit", *sales[1][:2], *options, "--out", "resumed", "--resume"]
    assert "other data" in command(*fewer_files, fails=True).err
    assert "no checkpoint" not in command(*arguments, "resumed", "--resume").err
    command(*arguments, "unbroken")
    assert_same_run("resumed", "unbroken", 1e-8)
    for name in ("history.csv", "coefficients.csv") if "--epochs" in options else ():
        assert Path("resumed/1", name).read_bytes() == Path("unbroken/1", name).read_bytes()
    assert [path.name for path in Path("resumed").iterdir()] == ["1"]
