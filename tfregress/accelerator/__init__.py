"""The costly passes of an exact fit, on a GPU. Only `gpu_choice` imports without TensorFlow."""
