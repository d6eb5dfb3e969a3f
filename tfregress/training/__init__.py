"""The `GradientTape` loop, which trains any Keras model on any `tf.data.Dataset`.

Read `step.py` first: it holds the tape. `programs.py` runs many steps in one compiled call,
`feeds.py` supplies their batches, and `loop.py` goes through the epochs. `train.py` and `fit.py`
are its two faces.
"""
