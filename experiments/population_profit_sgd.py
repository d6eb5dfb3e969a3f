"""Validation: the profit line by mini-batches, with a fifth of the rows held out.

    model   ŷ = w·x + b
    loss    mean((ŷ − y)²)   over each batch of 32 rows

The training loss says how well the model fits the rows that it has seen. To learn how it will do on
others, keep some rows out of training and score them after each epoch.

Each batch pulls the line its own way, so the loss never settles, and the end depends on the seed.
"""

import keras
import numpy as np
from sklearn.model_selection import train_test_split
from tfregress.experiments.kit import figures, profits

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, exact_optimum, lesson


@lesson(learning_rate=0.01, epochs=100)
def run(options: Options) -> Result:
    data = profits(options)
    kept, held = train_test_split(np.arange(len(data.y)), test_size=0.2, random_state=42)
    training, validation = data[kept], data[held]

    model = keras.Sequential([Affine(kernel_initializer="zeros")])
    trained = tfregress.train(
        model,
        tfregress.batches(training.x, training.y, size=32, seed=options.seed),
        "mse",
        options.make_optimizer(),
        options.epochs,
        validation=tfregress.batches(validation.x, validation.y),
        **options.loop,
    )

    exact = exact_optimum(trained, training.x, training.y)
    drawn = {"fit": figures.curve("Profit against population, by mini-batches", data, model, exact)}
    return Result(trained, training, drawn, exact)


if __name__ == "__main__":
    run.main()

# Exercise: pass patience=10 to `train`. When does it stop, and which epoch's weights does it keep?
# Then change random_state. How far can twenty rows be trusted to judge a model?
