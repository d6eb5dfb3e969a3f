"""The velocity remembers earlier slopes, so steps that point the same way add up."""

import keras
import numpy as np


def answer(rate: float = 0.1, steps: int = 20) -> dict[str, list[float]]:
    x = np.linspace(-1, 1, 100)
    y = x + np.random.default_rng(0).normal(0, 0.1, 100)

    weights, velocity = np.ones(2), np.zeros(2)
    for _ in range(steps):
        error = weights[0] * x + weights[1] - y
        velocity = 0.9 * velocity - rate * np.array([np.mean(error * x), np.mean(error)])
        weights += velocity

    line = keras.layers.Dense(1, kernel_initializer="ones", bias_initializer="ones")
    model = keras.Sequential([line])
    model.compile(keras.optimizers.SGD(rate, momentum=0.9), "mse", loss_weights=0.5)
    model.fit(x[:, None], y, batch_size=100, epochs=steps, verbose=0)
    return {"NumPy": weights.tolist(), "Keras": [part.item() for part in model.get_weights()]}


if __name__ == "__main__":
    print(answer())
