"""The environment variables that the commands set for TensorFlow."""

import os

# A loop over less than a megabyte spends nine tenths of its time between kernels.
_ONE_KERNEL_FOR_SMALL_LOOPS = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)


def configure_tensorflow() -> None:
    """Call before TensorFlow is imported. Only commands do: these hold for the whole process."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # It overrides keras.json too.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Lower levels report the lack of CUDA.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It prints a banner at every level.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("XLA_FLAGS", _ONE_KERNEL_FOR_SMALL_LOOPS)
