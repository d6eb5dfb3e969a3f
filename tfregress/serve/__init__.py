"""A model server that speaks TensorFlow Serving's REST interface."""

from tfregress.serve.server import serve

__all__ = ["serve"]
