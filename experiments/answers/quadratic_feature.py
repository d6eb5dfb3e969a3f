"""The file holds the layer's class name, its config and its weights, but none of its code.

So `load_model` needs the class: pass it in `custom_objects`, or mark it with
`@keras.saving.register_keras_serializable()`. Here the loaded curve gives 2·4³ + 1 = 129.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
from tfregress.experiments.quadratic_feature import PowerCurve


def answer() -> float:
    model = keras.Sequential([keras.Input((1,)), PowerCurve(3)])
    model.set_weights([np.array([[2.0]]), np.array([1.0])])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "curve.keras")
        model.save(file)
        loaded = keras.saving.load_model(file, custom_objects={"PowerCurve": PowerCurve})
    return float(loaded(np.array([[4.0]]))[0, 0])


if __name__ == "__main__":
    print(answer())
