"""The course of `tfregress fit`: join any cluster, read, fit, assess and export."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfregress.cli.holdout import HoldOut
from tfregress.cli.training_files import TrainingFiles, TrainingRows
from tfregress.errors import SettingError
from tfregress.process.devices import Device
from tfregress.reports.progress import ProgressBar
from tfregress.reports.terminal import warn
from tfregress.rows.cache import Cache
from tfregress.rows.checkpoints import Checkpoints
from tfregress.rows.runtime import Runtime, in_background
from tfregress.runs.manifest import sha256
from tfregress.runs.versions import check_parent
from tfregress.terms.monomials import Monomials

if TYPE_CHECKING:
    from tfregress.estimators.base import LinearEstimator

FOR_CLASSES = {"class_weight": "--balanced", "positive": "--positive", "threshold": "--threshold"}


@dataclass(frozen=True)
class Job:
    """What the user asked for.

    Attributes:
        settings: The estimator's arguments.
        descent: Those of `GradientDescent`. With none, the fit is exact.
    """

    files: TrainingFiles
    out: Path
    settings: dict[str, Any]
    descent: dict[str, Any]
    holdout: HoldOut
    compare: bool
    memory: float | None
    device: Device
    resume: bool
    checkpoint_every: float
    worker_timeout: float

    def __post_init__(self) -> None:
        Monomials(len(self.files.schema.number_names), self.settings["degree"])
        existing = next(path for path in (self.out, *self.out.resolve().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise SettingError(f"Cannot export to {self.out}: {existing} is not a writable folder.")
        check_parent(self.out)
        if self.compare and os.environ.get("TF_CONFIG"):
            raise SettingError("--compare needs one worker: Keras fit does not run on several.")


def train(job: Job) -> Path | None:
    """Return the exported folder, or `None` on a worker that is not the chief."""
    family = job.settings.get("family", "gaussian")
    with ProgressBar(job.out.name) as bar:
        cache, rows, hashing = Cache(job.memory), None, None
        with _importing_tensorflow():
            if not os.environ.get("TF_CONFIG"):  # Workers need it to learn their shares.
                hashing = in_background(lambda: _hash(job.files))
                rows = job.files.read(cache, Runtime(progress=bar), family)
        from tfregress.cli.assessment import assess
        from tfregress.training.cluster import current_team

        with _strategy_scope(job):
            team = current_team()
            hashing = hashing or in_background(lambda: () if team.rank else _hash(job.files))
            rows = rows or job.files.read(cache, Runtime(team, progress=bar), family)
            hashes = list(map(str, team.share(hashing.result)[0]))
            with Checkpoints(
                job.out / ".checkpoints",
                lambda: _identity(job, hashes, team.size),
                team,
                job.checkpoint_every,
            ) as checkpoints:
                if job.resume and not checkpoints.resume():
                    warn("There is no checkpoint to resume, so the fit starts from the beginning.")
                source = replace(rows.source, runtime=Runtime(team, checkpoints, bar))
                groups = job.holdout.groups(source)
                estimator = _estimator(job, rows).fit_source(source, rows.schema, groups=groups)
                figures = assess(estimator, source, job.holdout, groups, job.compare)
                if team.rank:
                    return None
                estimator.run_.record.notices[:0] = rows.notices
                estimator.run_.record.data = _data(job, rows, hashes)
                return estimator.export(job.out, figures)


@contextmanager
def _importing_tensorflow() -> Iterator[None]:
    """Import on one core while the block parses on the other. The two take about as long."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # Or the parser would spend its time waiting for the interpreter.
    gc.disable()  # The import makes a million objects and no garbage.
    modules = ["tfregress.export.writer", "tfregress.cli.assessment"]
    importing = in_background(lambda: list(map(importlib.import_module, modules)))
    try:
        yield
    finally:
        importing.result()  # Even after an error: ending in mid-import can crash the process.
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)


def _strategy_scope(job: Job) -> AbstractContextManager[object]:
    import tensorflow as tf

    from tfregress.training.cluster import join_workers

    job.device.select()
    if os.environ.get("TF_CONFIG"):
        return join_workers(job.worker_timeout).scope()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy().scope()
    return nullcontext()


def _estimator(job: Job, rows: TrainingRows) -> "LinearEstimator":
    from tfregress import GradientDescent, LinearClassifier, LinearRegressor

    settings = dict(job.settings)
    if job.descent:
        settings["solver"] = GradientDescent(**job.descent, seed=settings["random_state"])
    if rows.schema.classes is not None:
        return LinearClassifier(**settings)
    for name, option in FOR_CLASSES.items():
        if name in settings:
            raise SettingError(f"{option} is for classification, and this is a regression.")
    return LinearRegressor(**settings)


def _hash(files: TrainingFiles) -> tuple[str, ...]:
    """Hash the files, which must be the same throughout as when they were opened for parsing."""
    try:
        return tuple(map(sha256, files.paths))
    finally:
        files.table.check_unchanged()


def _data(job: Job, rows: TrainingRows, hashes: list[str]) -> dict[str, Any]:
    files = [{"file": p.name, "sha256": h} for p, h in zip(job.files.paths, hashes, strict=True)]
    named = files[0] if len(files) == 1 else {"files": files}
    return {**named, **job.files.describe(), "rows_without_target": rows.without_target}


def _identity(job: Job, hashes: list[str], workers: int) -> tuple[Any, Any]:
    """Name the data, and everything else that decides the steps of a run."""
    files = job.files
    reading = [files.reading, files.schema, sorted(files.presumed_text), files.weights, files.task]
    settings = [job.settings, job.descent, job.holdout, job.compare, workers, version("tfregress")]
    return hashes, [reading, settings]
