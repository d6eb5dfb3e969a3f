"""The costly passes of an exact fit, on a GPU. Only `choice` can be imported without TensorFlow."""
