"""The `GradientTape` loop, which trains any Keras model on any `tf.data.Dataset`.

Read `step.py` first: it holds the tape. `feeds.py` runs many steps in one compiled call,
`loop.py` goes through the epochs, and `api.py` is `tfregress.train`.
"""
