"""When a fit uses a device, what it asks of it, and what happens when it cannot."""

import gc
import json
import os

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from tensorflow.python.framework import kernels, op_callbacks

from tests.accelerator.test_equal_to_numpy import TARGETS, table
from tests.processes import python
from tfregress import GradientDescent, LinearClassifier, LinearRegressor, TFRegressWarning
from tfregress.accelerator import device_passes, gpu_choice, rows
from tfregress.accelerator.device import Device
from tfregress.accelerator.gpu_choice import FitWork
from tfregress.errors import SettingError
from tfregress.families.binomial import Binomial
from tfregress.families.gaussian import Gaussian
from tfregress.families.multinomial import Multinomial
from tfregress.linalg.design_matrix import DesignMatrix

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Missing numbers")]
without_a_gpu = pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="a GPU")


@pytest.fixture
def data(rng):
    X = rng.normal(size=(900, 3))
    return X, (X[:, 0] > rng.normal(size=900)).astype(int)


@without_a_gpu
@pytest.mark.parametrize(
    "settings", [{}, {"family": "quantile:0.5"}, {"solver": GradientDescent(epochs=1)}]
)
def test_a_missing_gpu_is_an_error(data, settings):
    with pytest.raises(SettingError, match="sees no GPU"):
        LinearRegressor(device="gpu", **settings).fit(*data)


@pytest.mark.parametrize("device", ["cuda", None, 0, "CPU:7"])
def test_an_unknown_device_is_an_error(data, device):
    with pytest.raises(SettingError, match="device must be"):
        LinearClassifier(device=device).fit(*data)


def test_the_command_passes_its_device_on(command, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("tfregress.fitting.fit.may_use_a_device", asked.append)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: None)
    (tmp_path / "rows.csv").write_text("x,y\n1,2.5\n2,4.1\n3,6.2\n4,7.7\n")
    command("fit", "rows.csv", "--device", "cpu")
    assert set(asked) == {"cpu"}


def test_a_run_folder_names_no_device(data):
    model = LinearClassifier(device="CPU:0").fit(*data)
    assert "device" not in model.run_.record.settings


@pytest.mark.parametrize(
    ("family", "rows", "columns", "cores", "warm", "cold"),
    [
        (Binomial(), 4_000_000, 100, 16, True, False),
        (Binomial(), 300_000, 1_500, 16, True, False),
        (Multinomial(50), 300_000, 400, 16, True, False),
        (Multinomial(50), 300_000, 400, 2, True, True),
        (Gaussian(), 4_000_000, 100, 16, False, False),
        (Gaussian(), 300_000, 4_000, 2, True, True),
        (Binomial(), 10_000, 30, 2, False, False),
    ],
)
def test_only_large_fits_repay_the_copy_and_the_import(family, rows, columns, cores, warm, cold):
    saved = FitWork(family, rows, columns, columns + 1, 0, columns + 1).gpu_saves(cores)
    assert (saved > 0, saved > gpu_choice._IMPORT) == (warm, cold)


def test_many_levels_stay_on_the_cpu():
    assert FitWork(Binomial(), 10**6, 8, 9, 3, 3000).gpu_saves(2) < 0


def test_auto_does_not_import_tensorflow_for_a_fit_that_would_not_repay_it():
    script = """
        import sys, numpy as np, tfregress
        from tfregress.accelerator import gpu_choice
        gpu_choice._has_cuda_driver = lambda: True
        gpu_choice.FitWork.gpu_saves = lambda self, cores: 1e9
        X = np.random.default_rng(0).normal(size=(500, 3))
        tfregress.LinearClassifier().fit(X, X[:, 0] > X[::-1, 1])
        print("tensorflow" in sys.modules)
    """
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    assert python(script, env=environment).stdout.strip() == "False"


@pytest.fixture
def _worth_a_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu_choice, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(FitWork, "gpu_saves", lambda self, cores: 1e9)


@without_a_gpu
@pytest.mark.usefixtures("_worth_a_gpu")
def test_auto_stays_on_the_cpu_if_tensorflow_sees_no_gpu(data):
    assert LinearClassifier().fit(*data).notices_ == []


@pytest.mark.usefixtures("_worth_a_gpu")
@pytest.mark.parametrize(("fast", "free", "used"), [(1, 1e9, 1), (0, 1e9, 0), (1, 1e3, 0)])
def test_auto_takes_a_fast_gpu_with_room(data, monkeypatch, fast, free, used):
    monkeypatch.setattr(gpu_choice, "find_device", lambda device: "CPU:0")
    monkeypatch.setattr(gpu_choice, "first_gpu_is_fast_in_float64", lambda: fast)
    monkeypatch.setattr(Device, "free_bytes", free)
    notices = LinearClassifier().fit(*data).notices_
    assert notices == ["The passes over the rows ran on the device CPU:0."] * used


@pytest.mark.parametrize(
    ("settings", "convert", "free", "reason"),
    [
        ({"family": "quantile:0.5"}, np.asarray, 1e9, "a solver of its own"),
        ({"formula": "s(x1)"}, np.asarray, 1e9, "smooth terms"),
        ({}, sparse.csr_array, 1e9, "X is sparse"),
        ({}, np.asarray, 1e4, "do not fit"),
    ],
)
def test_a_fit_that_stays_on_the_cpu_says_why(data, monkeypatch, settings, convert, free, reason):
    monkeypatch.setattr(Device, "free_bytes", free)
    X, y = convert(data[0]), data[0][:, 0] + data[1]
    with pytest.warns(TFRegressWarning, match=f"ran on the CPU.*{reason}"):
        model = LinearRegressor(device="CPU:0", **settings).fit(X, y)
    assert_array_equal(model.coef_, LinearRegressor(device="cpu", **settings).fit(X, y).coef_)


@pytest.mark.parametrize("copies", [0, 4, 6, 8, 10, 12, 15])
def test_running_out_of_memory_at_any_point_loses_nothing(data, monkeypatch, copies):
    allowed, copy = iter(range(copies)), Device.copy

    def scarce(self, values):
        if next(allowed, None) is None:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return copy(self, values)

    monkeypatch.setattr(Device, "copy", scarce)
    with pytest.warns(TFRegressWarning, match="ran out of memory"):
        model = LinearClassifier(alpha=0, device="CPU:0").fit(*data)
    assert_allclose(model.coef_, LinearClassifier(alpha=0).fit(*data).coef_, rtol=1e-9)


@pytest.fixture
def _auto_takes_the_device(_worth_a_gpu, monkeypatch):
    monkeypatch.setattr(gpu_choice, "find_device", lambda device: "CPU:0")
    monkeypatch.setattr(gpu_choice, "first_gpu_is_fast_in_float64", lambda: True)


@pytest.mark.usefixtures("_auto_takes_the_device")
@pytest.mark.parametrize(
    ("owner", "name", "error", "message"),
    [
        (gpu_choice, "find_device", tf.errors.InternalError, "device is busy or unavailable"),
        (rows.DeviceRows, "has_room", tf.errors.FailedPreconditionError, "no context"),
        (Device, "copy", tf.errors.InternalError, "stream did not block host until done"),
        (
            device_passes,
            "curvature",
            tf.errors.UnknownError,
            "libdevice not found",
        ),
    ],
)
def test_any_error_of_the_device_sends_the_fit_to_the_cpu(
    data, monkeypatch, owner, name, error, message
):
    def fail(*_):
        raise error(None, None, message)

    monkeypatch.setattr(owner, name, fail)
    with pytest.warns(TFRegressWarning, match=message) as caught:
        model = LinearClassifier(alpha=0).fit(*data)
    assert "memory" not in str(caught[0].message)
    expected = LogisticRegression(C=1e12, tol=1e-10).fit(*data)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


@pytest.mark.usefixtures("_auto_takes_the_device")
@pytest.mark.parametrize(
    ("owner", "name", "family"),
    [
        (rows, "_moments", "gaussian"),
        (device_passes, "_gram", "gaussian"),
        (device_passes.DevicePasses, "_eta", "poisson"),
        (device_passes.DevicePasses, "_transposed_times", "poisson"),
    ],
)
def test_so_does_a_device_that_computes_wrongly(data, monkeypatch, owner, name, family):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: right(*arguments) * 1.0001)
    with pytest.warns(TFRegressWarning, match="differ from the CPU's"):
        model = LinearRegressor(family=family).fit(*data)
    peer = LinearRegression() if family == "gaussian" else PoissonRegressor(alpha=0, tol=1e-10)
    assert_allclose(model.coef_, peer.fit(*data).coef_, atol=1e-6)


def test_the_numbers_are_copied_once_and_freed_with_the_fit(data, monkeypatch):
    cells, copy = [], Device.copy

    def counted(self, values):
        cells.append(values.size * np.shares_memory(values, data[0]))
        return copy(self, values)

    monkeypatch.setattr(Device, "copy", counted)
    before = data[0].copy()
    gc.collect()
    gc.disable()
    try:
        model = LinearClassifier(alpha="cv", folds=2, device="CPU:0").fit(*data)
        kinds = device_passes.DevicePasses, rows.DeviceRows
        assert not [one for one in gc.get_objects() if type(one) in kinds]
    finally:
        gc.enable()
    assert model.converged_
    assert sum(cells) == before.size
    assert_array_equal(data[0], before)


@pytest.mark.parametrize(("columns", "classes"), [(5, 2), (400, 2), (140, 30)])
def test_the_host_multiplies_no_rows_in_a_ridge_classifier(rng, monkeypatch, columns, classes):
    monkeypatch.delattr(DesignMatrix, "__init__")
    X, y = rng.normal(size=(1200, columns)), rng.integers(classes, size=1200)
    assert LinearClassifier(alpha=0.1, device="CPU:0").fit(X, y).converged_


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build lists no GPU kernels")
def test_each_operation_has_a_gpu_kernel_for_its_types(rng):
    seen = set()

    def note(name, inputs, attributes, *_, **__):
        if tf.executing_eagerly() and "__inference" not in str(name):  # Those run on the host.
            pairs = zip(attributes[::2], attributes[1::2], strict=True)
            types = {key: getattr(value, "as_datatype_enum", value) for key, value in pairs}
            seen.add((name, json.dumps(types, default=str)))

    def has_a_gpu_kernel(name, types):
        return any(
            kernel.device_type in ("GPU", "DEFAULT")
            and all(types[rule.name] in rule.allowed_values.list.type for rule in kernel.constraint)
            for kernel in kernels.get_registered_kernels_for_op(name).kernel
        )

    op_callbacks.add_op_callback(note)
    try:
        for family in TARGETS:
            model, X, y = table(rng, family)
            model.set_params(alpha=0.1, device="CPU:0", n_jobs=1).fit(X, y)
        X = rng.normal(size=(300, 140)).astype(np.float32)
        LinearClassifier(alpha=1, device="CPU:0", n_jobs=1).fit(X, np.arange(300) % 30)
        Device("CPU:0").copy(np.ones(9000)[1:])
    finally:
        op_callbacks.remove_op_callback(note)
    names = {name for name, _ in seen}
    assert {"MatMul", "ScatterNd"} <= names
    assert names & {"SoftplusGrad", "SigmoidGrad", b"SigmoidGrad"}  # By the version of TensorFlow.
    assert [one for one in seen if not has_a_gpu_kernel(one[0], json.loads(one[1]))] == []
