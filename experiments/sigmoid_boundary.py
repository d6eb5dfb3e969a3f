"""A loss of one's own: logistic regression, on points that a line divides.

    model   z = w₁·x₁ + w₂·x₂ + b,   and p = 1 / (1 + exp(−z)) is the probability of label 1
    loss    mean(−y·log p − (1 − y)·log(1 − p)),   which is mean(log(1 + exp(z)) − y·z)

A loss is any function of the targets and the outputs: the tape differentiates it with the rest.
Take it from the logit z, since p rounds to 0 or 1 and its logarithm is then infinite.

Why not descend on the share of wrong answers? A comparison has no slope, so the tape cannot follow
it, and gives a gradient of `None`. So it does for NumPy's work, and for work done outside the tape.

The TensorFlow 1 tutorial had these lines. Its loss lacks the (1 − y) term, so it can be lowered
just by raising both outputs:

    w, b = tf.Variable(tf.zeros([2, 2])), tf.Variable(tf.zeros([2]))
    p = tf.sigmoid(tf.matmul(x, w) + b)
    loss = -tf.reduce_mean(tf.reduce_sum(y * tf.log(p), axis=1))
    update = tf.train.GradientDescentOptimizer(0.01).minimize(loss)

The boundary is right long before the loss is small. Since the classes are separable the loss falls
for ever, and there is no exact optimum.
"""

import keras
import numpy as np
import tensorflow as tf
from tfregress.experiments.kit import Data, figures

import tfregress
from tfregress.layers import Affine
from tfregress.lessons import Options, Result, lesson


def log_loss(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.softplus(z) - y * z)


def share_wrong(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.abs(tf.cast(z > 0, tf.float32) - y))


def descend(xs: np.ndarray, ys: np.ndarray, rate: float, steps: int) -> list[float]:
    x, y = tf.constant(xs, tf.float32), tf.constant(ys[:, None], tf.float32)
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    optimizer = keras.optimizers.SGD(rate)

    with tf.GradientTape() as tape:
        wrong = share_wrong(y, model(x))
    print(f"  gradients of the share wrong: {tape.gradient(wrong, model.trainable_variables)}")

    @tf.function
    def train_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = log_loss(y, model(x))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return loss

    return [float(train_step()) for _ in range(steps)]


# Everything above is plain TensorFlow. From here tfregress checks it, draws it and exports it.


@lesson(learning_rate=0.01, epochs=50)
def run(options: Options) -> Result:
    x = np.random.RandomState(28).normal(0, 2, (500, 2))
    data = Data(x, (x @ [5, 3] > 0).astype(np.float64), ("x1", "x2"), "label")
    plain = descend(data.x, data.y, options.learning_rate, min(options.epochs, 1000))

    model = keras.Sequential([Affine(kernel_initializer="zeros")])
    trained = tfregress.train(
        model,
        tfregress.batches(data.x, data.y),
        log_loss,
        options.make_optimizer(),
        options.epochs,
        metrics=["accuracy"],
        validate_every=25,  # The epochs between two measurements of the accuracy.
        **options.loop,
    )

    drawn = {"fit": figures.boundary("The boundary is right, but the model is unsure", data, model)}
    return Result(trained, data, drawn, classes=[0, 1], plain=plain)


if __name__ == "__main__":
    run.main()

# Exercise: make three more gradients that are None: one of a tf.constant, one through .numpy(), and
# one of a loss that is computed after the `with` block. Then mend each.
