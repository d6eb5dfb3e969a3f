"""The loop and the exact solvers on a GPU. Without one, each row says that it was not measured."""

from typing import Any

import tensorflow as tf

from tfregress import LinearClassifier
from tfregress.experiments import TITLES

from .contest import Contest
from .harness import CORES, NOT_MEASURED, Row, duration, each
from .problems import table
from .race import race
from .training_loop import lesson, mnist_lesson


def _has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def against_keras(job: str) -> list[Row]:
    if not _has_gpu():
        return [{"What": job, "Measured": NOT_MEASURED, "Target": "25x"}]
    row = mnist_lesson(job)[0]
    times = f"""{row["tfregress"]} against {row["Peer's time"]}"""
    return [{"What": job, "Measured": f"{times}: {row['Speed-up']}", "Target": "25x"}]


def automatic_device(job: str) -> list[Row]:
    measured = NOT_MEASURED
    if _has_gpu():
        ratios = {}
        for name in TITLES:
            auto, *fixed = (
                min(lesson(name, device=device)().seconds for _ in range(3))
                for device in ("auto", "cpu", "gpu")
            )
            ratios[f"`{name}`, {duration(auto)}"] = auto / min(fixed)
        worst = max(ratios, key=ratios.__getitem__)
        measured = f"at most {ratios[worst]:.2f} times as long ({worst})"
    return [{"What": job, "Measured": measured, "Target": "within 1.2x"}]


def exact_fit(job: str, rows: int, columns: int, classes: int, device: str = "gpu") -> list[Row]:
    """Time `fit` on NumPy arrays, and so with the copy. The peers have all the host's cores."""
    if device == "gpu" and not _has_gpu():
        return [{"What": job, "Measured": NOT_MEASURED, "Target": "5x"}]
    contest = Contest(*table(rows, columns, classes), alpha=1 / rows)

    def ours() -> Any:
        model = LinearClassifier(alpha=contest.alpha, standardize=False, device=device)
        if "ran on the device" not in "".join(model.fit(contest.X, contest.y).notices_):
            raise RuntimeError(f"The fit did not run on the device: {model.notices_}")
        return model

    (row,) = race(job, ours, contest.peers(), contest.objective, 5)
    theirs = f"""{row["Peer's time"]} ({row["Peer"]}, on a host with {CORES} cores)"""
    times = f"{row['tfregress']} (first call {row['First call']}) against {theirs}"
    return [{"What": job, "Measured": f"{times}: {row['Speed-up']}", "Target": row["Target"]}]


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
