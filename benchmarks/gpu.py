"""The loop and the exact solvers on a GPU. Without one, a job has no time."""

from typing import Any

import tensorflow as tf

from tfregress import LinearClassifier
from tfregress.experiments import TITLES

from .contest import Contest
from .harness import CORES, each
from .problems import table
from .race import race
from .results import Record, speed_up, versus
from .training_loop import lesson, mnist_lesson


def _has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def _not_measured(job: str) -> list[Record]:
    return [{"job": job, "seconds": None}]


def against_keras(job: str) -> list[Record]:
    if not _has_gpu():
        return _not_measured(job)
    return mnist_lesson(job)


def automatic_device(job: str) -> list[Record]:
    """Return the lesson for which `auto` chooses worst."""
    if not _has_gpu():
        return _not_measured(job)
    records = []
    for name in TITLES:
        auto, *fixed = (
            min(lesson(name, device=device)().seconds for _ in range(3))
            for device in ("auto", "cpu", "gpu")
        )
        records.append(versus(job, auto, f"at worst, in `{name}`", min(fixed)))
    return [min(records, key=speed_up)]


def exact_fit(job: str, rows: int, columns: int, classes: int, device: str = "gpu") -> list[Record]:
    """Time `fit` on NumPy arrays, and so with the copy. The peers have all the host's cores."""
    if device == "gpu" and not _has_gpu():
        return _not_measured(job)
    contest = Contest(*table(rows, columns, classes), alpha=1 / rows)

    def ours() -> Any:
        model = LinearClassifier(alpha=contest.alpha, standardize=False, device=device)
        if "ran on the device" not in "".join(model.fit(contest.X, contest.y).notices_):
            raise RuntimeError(f"The fit did not run on the device: {model.notices_}")
        return model

    (record,) = race(job, ours, contest.peers(), contest.objective)
    return [record | {"note": f"on a host with {CORES} cores"}]


JOBS = {
    "`mnist_softmax` against Keras `fit`": against_keras,
    "each lesson under `auto`, against the faster of `cpu` and `gpu`": automatic_device,
} | each(
    exact_fit,
    {
        "logistic, 4,000,000 x 100": (4 * 10**6, 100, 2),
        "logistic, 300,000 x 1,500": (300_000, 1500, 2),
        "softmax, 300,000 x 400, 50 classes": (300_000, 400, 50),
    },
)
