"""The `--device` option."""

import enum

from tfregress.errors import SettingError


class Device(enum.StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"

    def select(self) -> None:
        """Call before TensorFlow runs anything. It takes a GPU by itself if it sees one."""
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
        if self is Device.GPU and not gpus:
            raise SettingError(
                "--device gpu was asked for, but TensorFlow sees no GPU. Install the cuda extra "
                "and a driver, or use --device cpu."
            )
        if self is Device.CPU and gpus:
            tf.config.set_visible_devices([], "GPU")
