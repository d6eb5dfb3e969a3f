"""The steps of `tfregress fit`: join any cluster, read, fit, judge, report and export."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tfregress.cli.holdout import HoldOut, Judged, judge
from tfregress.cli.training_files import TrainingFiles, TrainingRows
from tfregress.errors import RunFolderError, SettingError
from tfregress.fitting.fit import fit
from tfregress.fitting.spec import Spec
from tfregress.process.devices import DeviceOption
from tfregress.process.startup import meanwhile, uncollected
from tfregress.reports.terminal import warn
from tfregress.reports.terminal.progress import ProgressBar
from tfregress.reports.terminal.report import location, report
from tfregress.rows.cache import Cache
from tfregress.rows.checkpoints import Checkpoints
from tfregress.rows.runtime import Runtime, in_background
from tfregress.rows.source import Source
from tfregress.runs.manifest import sha256
from tfregress.runs.model import Model
from tfregress.runs.versions import check_parent
from tfregress.terms.poly import Monomials
from tfregress.training.gradient_descent import GradientDescent
from tfregress.training.team import current_team

# Files of so many bytes take long enough to parse for TensorFlow to be imported meanwhile.
_LARGE = 30e6
_CLASSIFIER_OPTIONS = {
    "class_weight": "--balanced",
    "positive": "--positive",
    "threshold": "--threshold",
}


@dataclass(frozen=True)
class FitJob:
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
    device: DeviceOption
    resume: bool
    checkpoint_every: float
    worker_timeout: float

    def __post_init__(self) -> None:
        """Refuse too high a degree, or a folder that cannot be written, before reading the rows."""
        Monomials(len(self.files.schema.number_names), self.settings["degree"])
        existing = next(path for path in (self.out, *self.out.resolve().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise SettingError(f"Cannot export to {self.out}: {existing} is not a writable folder.")
        check_parent(self.out)
        if self.files.schema.monotone and (self.descent or self.compare):
            option = next(iter(self.descent), "compare").replace("_", "-")
            raise SettingError(
                f"--{option} trains by gradient descent, which cannot keep a column monotone."
            )
        if self.compare and self.has_workers:
            raise SettingError("--compare needs one worker: Keras fit does not run on several.")
        if self.settings.get("network"):
            spec = Spec(
                network=True,
                solver=GradientDescent(**self.descent) if self.descent else "auto",
                monotonic_cst=self.settings.get("monotonic_cst"),
            )
            spec.check_workers(self.has_workers)
            if self.compare:
                raise SettingError("--compare trains the terms alone, so it takes no --network.")

    @property
    def has_workers(self) -> bool:
        return bool(os.environ.get("TF_CONFIG"))

    @property
    def starts_tensorflow(self) -> bool:
        """Whether TensorFlow is imported before the fit, and not only for the export."""
        is_large = sum(path.stat().st_size for path in self.files.paths) > _LARGE
        is_asked = bool(self.descent) or self.compare or self.device is DeviceOption.GPU
        return is_large or is_asked or self.has_workers or "network" in self.settings


def train(job: FitJob, json: bool) -> None:
    """Fit, report and export. Of several workers, only the chief does the last two."""
    with (
        ProgressBar(job.out.name) as bar,
        _started(job, bar) as (rows, hashes),
        _checkpointed(job, rows.source, hashes) as source,
    ):
        splitter = job.holdout.splitter(source)
        spec = _spec(job, rows)
        schema = spec.decided(rows.schema, job.files.schema.labels)
        model = fit(spec, source, schema, splitter)
        judged = judge(model, spec, source, splitter, job.holdout, job.compare)
        if not _is_chief(source.runtime):
            return
        judged = judged._replace(model=_with_data(judged.model, job, rows, hashes))
        bar.close()
        if not json:
            with suppress(OSError):  # A closed pipe must not cost the model.
                print(report(judged.model), flush=True)
        folder = _export(job, judged, source)
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
    else:
        print(location(folder))


@contextmanager
def _started(job: FitJob, bar: ProgressBar) -> Iterator[tuple[TrainingRows, list[str]]]:
    """Read and hash the files, and stay in the scope of any strategy that the fit runs under."""
    if job.has_workers:  # They need TensorFlow to learn which rows are theirs.
        with uncollected(), suppress(ImportError):  # The export says what is missing.
            _import_writers()
        with _strategy_scope(job):
            yield _read(job, Runtime(current_team(), progress=bar))
    elif job.starts_tensorflow:
        with meanwhile(_import_writers):
            read = _read(job, Runtime(progress=bar))
        with _strategy_scope(job):
            yield read
    else:
        yield _read(job, Runtime(progress=bar))


def _read(job: FitJob, runtime: Runtime) -> tuple[TrainingRows, list[str]]:
    """Read this worker's rows, while the chief hashes the files."""
    hashing = in_background(lambda: _hash(job.files) if _is_chief(runtime) else ())
    rows = job.files.read(Cache(job.memory), runtime, job.settings.get("family", "gaussian"))
    return rows, list(map(str, rows.source.once(hashing.result)))


def _is_chief(runtime: Runtime) -> bool:
    return runtime.team.rank == 0


@contextmanager
def _checkpointed(job: FitJob, source: Source, hashes: list[str]) -> Iterator[Source]:
    """Yield the rows with a journal of the steps taken on them, which `--resume` replays."""
    team = source.runtime.team
    with Checkpoints(
        job.out / ".checkpoints",
        lambda: _identity(job, hashes, team.size),
        team,
        job.checkpoint_every,
    ) as checkpoints:
        if job.resume and not checkpoints.resume():
            warn("There is no checkpoint to resume, so the fit starts from the beginning.")
        yield replace(source, runtime=replace(source.runtime, journal=checkpoints))


def _import_writers() -> None:
    for module in ("tfregress.export.writer", "tfregress.cli.figures"):
        importlib.import_module(module)


def _export(job: FitJob, judged: Judged, source: Source) -> Path:
    try:
        with uncollected():
            from tfregress.cli.figures import REDRAWN, fit_figures
            from tfregress.export.writer import export_run
            from tfregress.reports.page.document import Page
        job.device.select()
        page = Page(judged.model, REDRAWN)
        figures = fit_figures(judged, source, page)
        return export_run(judged.model, job.out, figures, page)
    except (ImportError, RunFolderError) as error:
        raise RunFolderError(f"{str(error).rstrip('.')}. The model was not saved.") from error


def _strategy_scope(job: FitJob) -> AbstractContextManager[object]:
    import tensorflow as tf

    from tfregress.training.cluster import join_workers

    job.device.select()
    if job.has_workers:
        return join_workers(job.worker_timeout).scope()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy().scope()
    return nullcontext()


def _spec(job: FitJob, rows: TrainingRows) -> Spec:
    given: dict[str, Any] = {**job.settings, "device": job.device.value}
    if job.descent:
        given["solver"] = GradientDescent(**job.descent, seed=given["random_state"])
    if rows.schema.classes is not None:
        given.setdefault("alpha", None)
        return Spec(**given)
    for name, option in _CLASSIFIER_OPTIONS.items():
        if name in given:
            raise SettingError(f"{option} is for classification, and this is a regression.")
    return Spec(**given)


def _hash(files: TrainingFiles) -> tuple[str, ...]:
    """Hash the files, and check that they have not changed since they were opened."""
    try:
        return tuple(map(sha256, files.paths))
    finally:
        files.table.check_unchanged()


def _with_data(model: Model, job: FitJob, rows: TrainingRows, hashes: list[str]) -> Model:
    """Record which files the rows came from, and what reading them had to tell."""
    files = [{"file": p.name, "sha256": h} for p, h in zip(job.files.paths, hashes, strict=True)]
    named = files[0] if len(files) == 1 else {"files": files}
    data = {**named, **job.files.describe(), "rows_without_target": rows.without_target}
    return model.with_record(data=data).with_first_notices(rows.notices)


def _identity(job: FitJob, hashes: list[str], workers: int) -> tuple[Any, Any]:
    """Name the data, and everything else that decides the steps of a run."""
    files = job.files
    droppable = sorted(files.plan.droppable)
    reading = [files.reading, files.schema, droppable, files.choices.weights, files.task]
    settings = [job.settings, job.descent, job.holdout, job.compare, workers, version("tfregress")]
    return hashes, [reading, settings]
