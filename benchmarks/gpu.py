"""The training loop on a GPU. Without one, each row says that it was not measured."""

import tensorflow as tf
from tfregress.experiments import TITLES

from .harness import Row, duration
from .training_loop import lesson, mnist_lesson


def _has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def against_keras(job: str) -> list[Row]:
    if not _has_gpu():
        return [{"What": job, "Measured": "not measured", "Target": "25x"}]
    row = mnist_lesson(job)[0]
    times = f"""{row["tfregress"]} against {row["Peer's time"]}"""
    return [{"What": job, "Measured": f"{times}: {row['Speed-up']}", "Target": "25x"}]


def automatic_device(job: str) -> list[Row]:
    measured = "not measured"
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


JOBS = {
    "`mnist_softmax` against Keras `fit`": against_keras,
    "each lesson under `auto`, against the faster of `cpu` and `gpu`": automatic_device,
}
