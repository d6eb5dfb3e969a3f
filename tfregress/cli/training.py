"""The steps of `tfregress fit`: join any cluster, read, fit, assess, report and export."""

import importlib
import os
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tfregress.cli.assessment import Assessment, assess
from tfregress.cli.holdout import HoldOut
from tfregress.cli.show import show
from tfregress.cli.training_files import TrainingFiles, TrainingRows
from tfregress.errors import RunFolderError, SettingError
from tfregress.fitting.fit import Fit, fit_run
from tfregress.fitting.spec import Spec
from tfregress.fitting.validation import Grouping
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
from tfregress.runs.versions import check_parent
from tfregress.terms.polynomial import Monomials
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
        if self.compare and self.has_workers:
            raise SettingError("--compare needs one worker: Keras fit does not run on several.")

    @property
    def has_workers(self) -> bool:
        return bool(os.environ.get("TF_CONFIG"))

    @property
    def starts_tensorflow(self) -> bool:
        """Whether TensorFlow is imported before the fit, and not only for the export."""
        is_large = sum(path.stat().st_size for path in self.files.paths) > _LARGE
        is_asked = self.descent or self.compare or self.device is DeviceOption.GPU
        return bool(is_large or is_asked or self.has_workers)


def train(job: Job, json: bool) -> None:
    """Fit, report and export. Of several workers, only the chief does the last two."""
    family, early = job.settings.get("family", "gaussian"), job.starts_tensorflow
    with ProgressBar(job.out.name) as bar:
        cache, rows, hashing = Cache(job.memory), None, None
        with meanwhile(_import_writers) if early else nullcontext():
            if not job.has_workers:  # Workers need TensorFlow to learn which rows are theirs.
                hashing = in_background(lambda: _hash(job.files))
                rows = job.files.read(cache, Runtime(progress=bar), family)
        with _strategy_scope(job) if early else nullcontext():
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
                groups, settings = job.holdout.groups(source), _settings(job, rows)
                schema = settings.decided(rows.schema, job.files.schema.labels)
                fit = fit_run(settings, source, schema, Grouping(groups))
                assessment = assess(settings, fit.run, source, job.holdout, groups, job.compare)
                if team.rank:
                    return
                fit.run.record.notices[:0] = rows.notices
                fit.run.record.data = _data(job, rows, hashes)
                bar.close()
                if not json:
                    with suppress(OSError):  # A closed pipe must not cost the model.
                        print(report(fit.run), flush=True)
                folder = _export(job, fit, assessment, source)
    if json:
        show(folder, json)
    else:
        print(location(folder))


def _import_writers() -> None:
    for module in ("tfregress.export.writer", "tfregress.cli.figures"):
        importlib.import_module(module)


def _export(job: Job, fit: Fit, assessment: Assessment, source: Source) -> Path:
    try:
        with uncollected():
            from tfregress.cli.figures import REDRAWN, fit_figures
            from tfregress.export.writer import export_run
            from tfregress.reports.page.document import Page
        job.device.select()
        page = Page(fit.run, REDRAWN)
        return export_run(fit.run, job.out, fit_figures(fit, assessment, source, page), page)
    except (ImportError, RunFolderError) as error:
        raise RunFolderError(f"{str(error).rstrip('.')}. The model was not saved.") from error


def _strategy_scope(job: Job) -> AbstractContextManager[object]:
    import tensorflow as tf

    from tfregress.training.cluster import join_workers

    job.device.select()
    if job.has_workers:
        return join_workers(job.worker_timeout).scope()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy().scope()
    return nullcontext()


def _settings(job: Job, rows: TrainingRows) -> Spec:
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
