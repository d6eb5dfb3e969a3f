"""A finished run: its record, its folder, and predicting from it. None of it needs TensorFlow."""
