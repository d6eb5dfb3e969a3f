"""A loss of one's own: logistic regression, on points that a line divides.

    model   z = w₁·x₁ + w₂·x₂ + b,   and p = 1 / (1 + exp(−z)) is the probability of label 1
    loss    mean(−y·log p − (1 − y)·log(1 − p)),   which is mean(log(1 + exp(z)) − y·z)

A loss is any function of the targets and the outputs: the tape differentiates it with the rest.
Take it from the logit z, since p rounds to 0 or 1 and its logarithm is then infinite.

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
from tfregress.lessons import Options, Result, lesson


class Logit(keras.layers.Layer):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.w = self.add_weight(name="w", shape=(input_shape[-1],), initializer="zeros")
        self.b = self.add_weight(name="b", shape=(), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.linalg.matvec(x, self.w) + self.b


def log_loss(y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.softplus(z) - y * z)


@lesson(learning_rate=0.01, epochs=50)
def run(options: Options) -> Result:
    x = np.random.RandomState(28).normal(0, 2, (500, 2))
    data = Data(x, (x @ [5, 3] > 0).astype(np.float64), ("x1", "x2"), "label")
    pipeline = tf.data.Dataset.from_tensor_slices((data.x, data.y)).batch(500)

    model, optimizer = keras.Sequential([Logit(dtype="float64")]), options.make_optimizer()

    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = log_loss(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    trained = tfregress.train(
        model,
        pipeline,
        log_loss,
        optimizer,
        options.epochs,
        step=step,
        metrics=["accuracy"],
        validate_every=25,
        **options.loop,
    )

    drawn = {"fit": figures.boundary("The boundary is right, but the model is unsure", data, model)}
    return Result(trained, data, drawn, classes=[0, 1])


if __name__ == "__main__":
    run.main()

# Exercise: run with --epochs 5000. What happens to w, and to the bands of probability? Then try the
# hinge loss, the mean of tf.nn.relu(1 - (2 * y - 1) * z), in the place of the log loss.
