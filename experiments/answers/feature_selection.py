"""It gives 2, 4 and 8.

A Functional model is a graph that you can cut anywhere. The new model shares its layers with the
old one. This is how people take features from a trained network.
"""

import keras
import numpy as np
from tfregress.experiments.feature_selection import cubic


def answer() -> list[float]:
    model = cubic()
    model.summary()
    front = keras.Model(model.input, model.get_layer("features").output)
    return front(np.array([[2.0]]))[0].numpy().tolist()


if __name__ == "__main__":
    print(answer())
