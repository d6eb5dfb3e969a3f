"""Peers in processes of their own, which can be cut short. Each times only its fit.

glmnet needs `Rscript` on PATH, with that package and doParallel. adelie needs NumPy 1, so
ADELIE_PYTHON names the Python of an environment that has it.
"""

import atexit
import functools
import multiprocessing
import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .harness import SCRIPTS, Timing, process, turn
from .race import Peer


def forked(fit: Callable[[float], Any]) -> Peer:
    """Make a peer of a fit that no signal can interrupt, and that does not use OpenMP."""

    def in_a_child(tolerance: float, threads: int) -> Timing:
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=lambda: sender.send(turn(lambda: fit(tolerance))))
        try:
            child.start()
            sender.close()
            return receiver.recv()
        finally:
            if child.pid:
                child.kill()
                child.join()

    return Peer(in_a_child)


@dataclass(frozen=True)
class Fitted:
    """A peer's model, under scikit-learn's names."""

    alpha_: float
    intercept_: float
    coef_: np.ndarray


class _Script:
    """A script that holds the data, and answers each line `TOLERANCE THREADS` with a fit.

    Its answer is a line of the elapsed and the processor time, the penalty, the intercept and
    the coefficients.
    """

    def __init__(self, command: list[object], write_data: Callable[[], None]) -> None:
        self._command = list(map(str, command))
        self._write_data = write_data
        self._child: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def start(self) -> None:
        if not self._child:
            self._write_data()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            one_blas = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # They have threads of their own.
            self._child = subprocess.Popen(self._command, env=one_blas, process_group=0, **pipes)
            self._answer()

    def fit(self, tolerance: float, threads: int) -> Timing:
        try:
            print(tolerance, threads, file=self._child.stdin, flush=True)
            seconds, busy, alpha, intercept, *coef = map(float, self._answer().split())
        except TimeoutError:
            self._stop()
            raise
        return Timing(seconds, Fitted(alpha, intercept, np.array(coef)), busy)

    def _answer(self) -> str:
        line = self._child.stdout.readline()
        if not line:
            raise subprocess.SubprocessError(f"{self._command[1]} has failed.")
        return line

    def _stop(self) -> None:
        if self._child:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        self._child = None


def lasso_peers(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, Peer]:
    """Return those of adelie and glmnet that are installed. Without folds, give one penalty."""

    @functools.cache
    def write_data() -> None:
        np.ascontiguousarray(X.T).tofile("X.bin")
        for name, values in [
            ("y", y),
            ("alphas", alphas),
            ("folds", () if folds is None else folds),
        ]:
            np.asarray(values, np.float64).tofile(f"{name}.bin")

    commands: dict[str, list[object]] = {}
    if python := os.environ.get("ADELIE_PYTHON"):
        commands["adelie"] = [python, SCRIPTS / "adelie_lasso.py"]
    probe = ["Rscript", "-e", 'cat(system.file(package = "glmnet"))']
    if shutil.which("Rscript") and process(probe).output:
        commands["glmnet"] = ["Rscript", SCRIPTS / "glmnet_lasso.R"]
    family = "binomial" if y.dtype.kind == "i" else "gaussian"
    scripts = {name: _Script([*command, family], write_data) for name, command in commands.items()}
    return {
        name: Peer(script.fit, also_serial=True, prepare=script.start)
        for name, script in scripts.items()
    }
