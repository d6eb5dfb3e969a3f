"""Many classes, and a penalty: softmax regression on 5,000 small digits.

    model   z = W·x + b,   and pₖ = exp(zₖ) / Σ exp(z) is the probability of digit k
    loss    mean(−log p[y]) + λ·|W|² / 2n,   for λ = 1 and n rows

Ten outputs share the probability between them. With 4,010 weights the model could learn the noise
in its rows, so the loss also charges for large weights. A layer adds such a penalty to
`model.losses`, and the step adds those to the loss.

It trains in float32, which is twice as fast as float64 and ample for pixels.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import course_digits, figures

import tfregress
from tfregress.layers import Affine, ElasticNet
from tfregress.lessons import Options, Result, exact_optimum, lesson


def cross_entropy(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """−log p[y], which is log Σ exp(z) − z[y]. Unlike a plain `exp`, this cannot overflow."""
    by_class = tf.transpose(z)  # XLA sums over the first axis faster than over the last.
    is_right = tf.one_hot(y, depth=10, axis=0)
    return tf.reduce_logsumexp(by_class, axis=0) - tf.reduce_sum(is_right * by_class, axis=0)


@lesson(learning_rate=0.1, epochs=10_000)
def run(options: Options) -> Result:
    data = course_digits(options)

    penalty = ElasticNet(alpha=1 / len(data.y))
    logits = Affine(10, kernel_initializer="zeros", kernel_regularizer=penalty, dtype="float32")
    model = keras.Sequential([logits])
    trained = tfregress.train(
        model,
        tfregress.batches(data.x.astype(np.float32), data.y),
        cross_entropy,
        options.make_optimizer(),
        options.epochs,
        metrics=["accuracy"],
        validate_every=250,  # The epochs between two measurements of the accuracy.
        **options.loop,
    )

    sample = data[np.linspace(0, len(data.y) - 1, 24, dtype=int)]
    upright = sample.x.reshape(-1, 20, 20).transpose(0, 2, 1)
    drawn = {
        "digits": figures.gallery("Some digits, with their labels", upright, sample.y.tolist()),
        "confusion": figures.confusion("Training rows", data.y, np.argmax(model(data.x), axis=1)),
    }
    return Result(trained, data, drawn, exact_optimum(trained, data.x, data.y), classes=range(10))


if __name__ == "__main__":
    run.main()

# Exercise: hold out a fifth of the rows for validation, at random, since they are sorted by digit.
# Which of λ = 0.1, 1, 10 and 100 does best on them, and which on the training rows?
