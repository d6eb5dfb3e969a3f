"""A `tf.data` pipeline: the house-price plane again, by shuffled mini-batches.

    model   ŷ = w₁·z₁ + w₂·z₂ + b,   with the columns and y standardised
    loss    mean((ŷ − y)²)   over each batch of 32 rows

So far every step has seen all the rows. A step on a small batch is cheaper and points nearly the
same way. A `tf.data.Dataset` describes how rows become batches, one stage after another, and an
epoch is one pass through it. `tfregress.batches(x, y, size=32)` is a short form of such a pipeline.
"""

import keras
import tensorflow as tf
from tfregress.experiments.kit import figures, prices

import tfregress
from tfregress.layers import Affine, Standardize
from tfregress.lessons import Options, Result, exact_optimum, lesson


@lesson(learning_rate=0.01, epochs=1000)
def run(options: Options) -> Result:
    data = prices(options)
    y = (data.y - data.y.mean()) / data.y.std(ddof=1)

    pipeline = (
        tf.data.Dataset.from_tensor_slices((data.x, y))  # One (x, y) for each house,
        .shuffle(len(y), seed=options.seed)  # in a new order for each epoch,
        .batch(32)  # 32 at a time, and then the rest.
    )

    scale = Standardize().adapt(data.x, ddof=1)
    model = keras.Sequential([scale, Affine(kernel_initializer="zeros")])
    optimizer = options.make_optimizer()
    trained = tfregress.train(model, pipeline, "mse", optimizer, options.epochs, **options.loop)

    served = keras.Sequential(
        [*model.layers, Standardize(invert=True).adapt(data.y[:, None], ddof=1)]
    )
    drawn = {"fit": figures.plane("Price against size and bedrooms, by mini-batches", data, served)}
    return Result(trained, data, drawn, exact_optimum(trained, data.x, y), served)


if __name__ == "__main__":
    run.main()

# Exercise: print the shapes that `for x, y in pipeline` gives. Swap `shuffle` and `batch`: what is
# shuffled now? Then add a `map` stage that puts a little noise on each size.
