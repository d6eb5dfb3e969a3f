"""Whether an exact fit uses a GPU. TensorFlow is imported only if the fit would repay that."""

import contextlib
import ctypes
import functools
import os
import sys
from dataclasses import dataclass

from tfregress.errors import SettingError
from tfregress.families import Family
from tfregress.process.devices import find_device, first_gpu_is_fast_in_float64
from tfregress.process.forks import refuse_after_fork
from tfregress.rows.runtime import Accelerator
from tfregress.rows.source import Source
from tfregress.rows.threads import cores
from tfregress.solvers.costs import PassCosts

# Importing TensorFlow and starting CUDA, in nanoseconds.
_IMPORT = 6e9
# Setting up one fit.
_SET_UP = 1e8
# The copy of 3.2 GB to an H100 takes half a second.
_COPY_OF_A_NUMBER = 1.25


@dataclass(frozen=True)
class FitWork:
    """The size of a fit, as far as it is known before the terms are learnt.

    Attributes:
        columns: How many numbers a row has.
        dense, scattered: How many cells a row of the design matrix has in its dense columns, and
            in its sparse ones.
        width: All its columns. A GPU holds them all densely.
        solves: How many fits from nothing it is worth: 1, or more for a cross-validation.
    """

    family: Family
    rows: int
    columns: int
    dense: int
    scattered: int
    width: int
    solves: int = 1

    def gpu_saves(self, cores: int) -> float:
        """Estimate the nanoseconds that a GPU like an H100 saves, copy included."""
        rows = self.rows
        outputs = self.family.outputs
        # Before the terms are learnt, each scattered cell is taken for a category's level.
        host = PassCosts.on_host(
            rows, self.width, outputs, self.dense, self.scattered, categories=self.scattered
        )
        device = PassCosts.on_device(rows, self.width, outputs)
        speed = (cores / 2) ** 0.75  # Sixteen cores are about five times as fast as two.
        host_pass = host.gradient / speed
        host_gram = rows * host.gram_row / speed
        device_gram = rows * device.gram_row

        saved = host_pass + host_gram - device_gram  # The moments, and one Gram matrix.
        if not self.family.quadratic:  # The CPU forms its further Hessians from small samples.
            passes = 12 if outputs == 1 else 20
            each_solve = passes * (host_pass - device.gradient) - 4 * outputs * device_gram
            saved += self.solves * each_solve
        return saved - _SET_UP - _COPY_OF_A_NUMBER * rows * max(self.columns, self.dense)


def may_use_a_device(device: str) -> bool:
    """Tell, quickly and without TensorFlow, whether there is anything to decide."""
    if device != "auto":
        return device != "cpu"
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and _has_cuda_driver()


def choose_accelerator(
    device: str, source: Source, work: FitWork, obstacle: str = ""
) -> Accelerator:
    """Return the accelerator for some rows. It is false if the fit stays on the CPU.

    Args:
        device: `"auto"`, `"gpu"`, or TensorFlow's name of a device.
        obstacle: Why this kind of model stays on the CPU, if it does.
    """
    if not obstacle:
        obstacle = _obstacle(source, work.family)
    if device == "auto":
        start = 0 if "tensorflow" in sys.modules else _IMPORT
        if obstacle or work.gpu_saves(cores()) <= start:
            return Accelerator()
    import tensorflow as tf

    from tfregress.accelerator.device import failure_of

    try:
        if device == "auto":
            return _fast_gpu(source, work)
        return _accelerator(_started(device), source, work, obstacle)
    except tf.errors.OpError as error:
        return Accelerator(f"The fit ran on the CPU, since the device {failure_of(error)}.")


def _fast_gpu(source: Source, work: FitWork) -> Accelerator:
    # TensorFlow may see no GPU after all, or fail to start one that is full.
    with contextlib.suppress(SettingError, RuntimeError):
        name = _started("gpu")
        if first_gpu_is_fast_in_float64():
            accelerator = _accelerator(name, source, work)
            if accelerator:  # Nobody asked for the GPU, so its lack of room needs no warning.
                return accelerator
    return Accelerator()


def _obstacle(source: Source, family: Family) -> str:
    if source.is_shared:
        return "it has several workers"
    if source.is_sparse:
        return "X is sparse"
    if family.kink:
        return f"the {family.name} family has a solver of its own"
    return ""


def _started(device: str) -> str:
    refuse_after_fork("fit on a TensorFlow device")
    return find_device(device)


def _accelerator(name: str, source: Source, work: FitWork, obstacle: str = "") -> Accelerator:
    from tfregress.accelerator.device import Device
    from tfregress.accelerator.rows import DeviceRows

    rows = DeviceRows(Device(name), source, max(work.columns, work.width), work.family)
    if not obstacle and rows.has_room(work.columns + work.width, work.family.outputs):
        return rows
    reason = obstacle or "its rows do not fit in that device's memory"
    return Accelerator(f"The fit ran on the CPU and not on the device {name}, since {reason}.")


@functools.cache
def _has_cuda_driver() -> bool:
    """Loading the driver's library does not start CUDA, so the process can still be forked."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False
