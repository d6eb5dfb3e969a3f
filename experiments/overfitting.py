"""Overfitting and its cure, with `compile` and `fit`: which microchips pass their test?

    model   z = w·(the 27 products of up to six of x₁ and x₂, standardised) + b
    loss    mean(−y·log p − (1 − y)·log(1 − p)) + α·|w|² / 2,   where p = 1 / (1 + exp(−z))

You have now written every part of the loop, and Keras has it ready. `compile` names the optimizer,
the loss and the metrics. `fit` runs the epochs and the test steps, and returns their history.

With 28 weights and under 80 rows, the model can bend around single points. Its training loss then
goes on falling while its loss on held-out rows climbs: it overfits. A penalty on large weights is
one cure. The boundary stays smooth, and the model does worse on its own rows and better on others.
"""

from dataclasses import replace

import keras
import numpy as np
from sklearn.model_selection import train_test_split
from tfregress.experiments.kit import chips, figures

import tfregress
from tfregress.layers import Affine, ElasticNet, Polynomial, Standardize
from tfregress.lessons import Options, Result, lesson
from tfregress.training.training_run import TrainingRun

ALPHA = 0.03


def products(x: np.ndarray) -> np.ndarray:
    powers = [(i, j) for i in range(7) for j in range(7) if 1 <= i + j <= 6]
    return np.column_stack([x[:, 0] ** i * x[:, 1] ** j for i, j in powers])


def classifier(features: np.ndarray, rate: float, alpha: float) -> keras.Model:
    scale = keras.layers.Normalization()
    scale.adapt(features)
    penalty = keras.regularizers.L2(alpha / 2)
    last = keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros", kernel_regularizer=penalty)
    model = keras.Sequential([scale, last])
    model.compile(keras.optimizers.SGD(rate), "binary_crossentropy", metrics=["accuracy"])
    return model


def descend(
    x: np.ndarray, y: np.ndarray, x_val: np.ndarray, y_val: np.ndarray, rate: float, epochs: int
) -> list[float]:
    model = classifier(products(x), rate, ALPHA)
    held_out = products(x_val), y_val
    history = model.fit(
        products(x), y, batch_size=len(y), epochs=epochs, validation_data=held_out, verbose=0
    )
    print(f"  fit's history has {list(history.history)}")
    return history.history["loss"]


# Everything above is plain Keras. From here tfregress runs the job, with and without the cure.


@lesson(learning_rate=0.5, epochs=5000)
def run(options: Options) -> Result:
    data = chips(options)
    kept, held = train_test_split(np.arange(len(data.y)), test_size=1 / 3, random_state=0)
    own, other = data[kept], data[held]
    plain = descend(own.x, own.y, other.x, other.y, options.learning_rate, min(options.epochs, 10))

    def trained_with(alpha: float, options: Options) -> TrainingRun:
        powers = Polynomial(6)
        line = Affine(kernel_initializer="zeros", kernel_regularizer=ElasticNet(alpha))
        return tfregress.train(
            keras.Sequential([powers, Standardize().adapt(powers(own.x)), line]),
            tfregress.batches(own.x, own.y),
            keras.losses.BinaryCrossentropy(from_logits=True),
            options.make_optimizer(),
            options.epochs,
            validation=tfregress.batches(other.x, other.y),
            validate_every=10,
            **options.loop,
        )

    cured, overfitted = (
        trained_with(ALPHA, options),
        trained_with(0, replace(options, verbose=False)),
    )

    runs = {"no penalty": overfitted, f"α = {ALPHA}": cured}
    drawn = {
        "curves": figures.learning_curves("Without a penalty, held-out rows get worse", runs),
        "fit": figures.boundaries("A penalty keeps the boundary smooth", own, other, runs),
    }
    scores = overfitted.scores
    note = f"no penalty: loss {scores['loss']:.4g}, val loss {scores['val_loss']:.4g}"
    return Result(cured, own, drawn, classes=[0, 1], notes=[note], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: stopping early is another cure. Fit a `classifier` with α = 0, and give `fit` the
# callback keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True). When does it stop?
