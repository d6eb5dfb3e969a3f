"""A fitted model, and its run folder. Only predicting with a network needs TensorFlow."""
