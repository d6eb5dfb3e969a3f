"""Run folders. Reading one needs no TensorFlow; `writer.py` and `saved_model.py` do."""
