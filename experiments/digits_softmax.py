"""Many classes, and `model.losses`: softmax regression on 5,000 small digits.

    model   z = W·x + b,   and pₖ = exp(zₖ) / Σ exp(z) is the probability of digit k
    loss    mean(−log p[y]) + λ·|W|² / 2n,   for λ = 1 and n rows

Ten outputs share the probability between them. With 4,010 weights the model could learn the noise
in its rows, so the loss also charges for large weights. A layer's regularizer only puts that charge
in the list `model.losses`. `fit` adds the list to the loss, and a step of your own must do so too.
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


def descend(
    xs: np.ndarray, ys: np.ndarray, rate: float, steps: int, strength: float = 1.0
) -> tuple[keras.Model, list[float]]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys)
    penalty = keras.regularizers.L2(strength / (2 * len(ys)))
    logits = keras.layers.Dense(10, kernel_initializer="zeros", kernel_regularizer=penalty)
    model, optimizer = keras.Sequential([logits]), keras.optimizers.SGD(rate)

    @tf.function
    def train_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(cross_entropy(y, model(x))) + sum(model.losses)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    return model, [float(train_step(x, y)) for _ in range(steps)]


# Everything above is plain TensorFlow. From here tfregress checks it, and runs the whole job.


@lesson(learning_rate=0.1, epochs=10_000)
def run(options: Options) -> Result:
    data = course_digits(options)
    _, plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 100))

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
        validate_every=250,
        **options.loop,
    )

    sample = data[np.linspace(0, len(data.y) - 1, 24, dtype=int)]
    upright = sample.x.reshape(-1, 20, 20).transpose(0, 2, 1)
    drawn = {
        "digits": figures.gallery("Some digits, with their labels", upright, sample.y.tolist()),
        "confusion": figures.confusion("Training rows", data.y, np.argmax(model(data.x), axis=1)),
    }
    exact = exact_optimum(trained, data.x, data.y)
    return Result(trained, data, drawn, exact, classes=range(10), plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: call `descend` for 200 steps with λ = 1 and with λ = 1000, and compare the sizes of the
# two kernels. What would they be if the step left out `model.losses`?
