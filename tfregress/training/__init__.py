"""The `GradientTape` loop, which trains any Keras model on any `tf.data.Dataset`.

Read `step.py` first: it holds the tape. `programs.py` runs many steps in one compiled call,
`feeds.py` supplies their batches, `loop.py` goes through the epochs, and `api.py` is
`tfregress.train`.
"""
