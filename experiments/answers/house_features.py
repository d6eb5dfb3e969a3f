"""It begins at 0.01, as the first did. After 200 steps it should be at 0.01 / 201^0.25 = 0.0027.

A schedule reads the optimizer's count of steps, which is one of the optimizer's variables. Adam
keeps more there: its running means of the gradients would be lost too.
"""

import tempfile

import keras
import tensorflow as tf
from tfregress.experiments.house_features import Falling


def answer() -> dict[str, float]:
    def parts() -> dict[str, keras.Model | keras.Optimizer]:
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        return {"model": model, "optimizer": keras.optimizers.SGD(Falling(0.01))}

    rates = {}
    for saved in (["model"], ["model", "optimizer"]):
        before, after = parts(), parts()
        before["optimizer"].iterations.assign(200)  # As after two epochs of 100 rows.
        with tempfile.TemporaryDirectory() as folder:
            file = tf.train.Checkpoint(**{name: before[name] for name in saved}).save(f"{folder}/a")
            tf.train.Checkpoint(**{name: after[name] for name in saved}).restore(file)
        rates[" and ".join(saved)] = float(after["optimizer"].learning_rate)
    return rates


if __name__ == "__main__":
    print(answer())
