"""From a block's columns to a model's terms, in NumPy. The layers are these steps in Keras."""
