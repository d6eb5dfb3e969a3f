"""Importing this, ahead of Keras, refuses any backend but TensorFlow with a clear error."""

from tfregress.errors import SettingError


def _require_tensorflow() -> None:
    try:
        import keras

        backend = keras.backend.backend()
    except ModuleNotFoundError as error:  # Keras imports its backend, installed or not.
        backend = error.name
        if backend not in ("jax", "torch", "openvino"):
            raise
    if backend != "tensorflow":
        raise SettingError(
            f"Keras is set to the {backend} backend, but tfregress's layers, training loop and "
            "exports are written in TensorFlow. Set KERAS_BACKEND=tensorflow before Python starts."
        )


_require_tensorflow()
