"""The `--device` option, and finding TensorFlow's devices."""

import enum

from tfregress.errors import SettingError

# The compute capabilities of NVIDIA's P100, V100, A100, H100 and B200. Most of its other GPUs are
# 32 or 64 times slower in float64 than in float32.
_FAST_IN_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}


class DeviceOption(enum.StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"

    def select(self) -> None:
        """Call before TensorFlow runs anything. It takes a GPU by itself if it sees one."""
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
        if self is DeviceOption.GPU and not gpus:
            raise SettingError(
                "--device gpu was asked for, but TensorFlow sees no GPU. Install the cuda extra "
                "and a driver, or use --device cpu."
            )
        if self is DeviceOption.CPU and gpus:
            tf.config.set_visible_devices([], "GPU")


def find_device(device: str) -> str:
    """Return TensorFlow's name for `"cpu"`, `"gpu"`, or a name such as `"GPU:1"`."""
    import tensorflow as tf

    known = [found.name.removeprefix("/device:") for found in tf.config.list_logical_devices()]
    name = str(device).upper().removeprefix("/").removeprefix("DEVICE:")
    if ":" not in name:
        name += ":0"
    if name not in known:
        problem = f"device must be 'auto' or one of {known}, not {device!r}."
        if name == "GPU:0":
            problem += " TensorFlow sees no GPU: install the cuda extra and a driver."
        raise SettingError(problem)
    return name


def first_gpu_is_fast_in_float64() -> bool:
    import tensorflow as tf

    details = tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])
    return details.get("compute_capability") in _FAST_IN_FLOAT64
