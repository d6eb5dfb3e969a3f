"""A fitted model as plain arrays, which predicts and explains without TensorFlow."""
