"""Programs of the kinds in Keras's guides. Each returns a compiled model and `fit`'s arguments."""

# ruff: noqa: C408  The arguments read best as keywords.

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers, ops
from scipy import sparse

PROGRAMS = {}

_rng = np.random.default_rng(0)
X = _rng.normal(size=(70, 4)).astype("float32")
Y = (X @ [1, -2, 0.5, 0] + _rng.normal(size=70) / 4).astype("float32")
LABELS = np.digitize(Y, [-1, 1])
IMAGES = _rng.integers(0, 256, (70, 8, 8, 1), np.uint8)
SERIES = _rng.normal(size=(70, 5, 2)).astype("float32")
TOKENS = _rng.integers(1, 12, (70, 6)) * (np.arange(6) <= np.arange(70)[:, None] % 6)
TOWNS = _rng.choice(["Ayr", "Perth", "Wick"], 70)
SPARSE_LOSS = "sparse_categorical_crossentropy"


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def compiled(model, loss="mse", optimizer="sgd", **options):
    model.compile(optimizer, loss, **options)
    return model


def dense(*last, hidden="tanh"):
    return keras.Sequential([keras.Input((4,)), layers.Dense(5, hidden), layers.Dense(*last)])


def sliced(*fields, size=16):
    return tf.data.Dataset.from_tensor_slices(fields if fields[1:] else fields[0]).batch(size)


# Sequential and Functional models


@program
def regression_with_a_validation_split():
    scale = layers.Normalization()
    scale.adapt(X)
    model = keras.Sequential([scale, layers.Dense(5, "relu"), layers.Dense(1)])
    metrics = ["mae", keras.metrics.R2Score()]
    return compiled(model, "mse", "adam", metrics=metrics), dict(x=X, y=Y, validation_split=0.2)


@program
def imbalanced_classes():
    metrics = ["accuracy", keras.metrics.AUC(name="auc"), keras.metrics.Recall(name="recall")]
    model = compiled(dense(1, "sigmoid"), "binary_crossentropy", "rmsprop", metrics=metrics)
    return model, dict(x=X, y=Y > 2, class_weight={0: 1, 1: 5}, validation_data=(X, Y > 2))


@program
def one_hot_labels_with_sample_weights_and_a_metric_for_each_class():
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    metrics = {"metrics": [keras.metrics.F1Score(name="f1")], "weighted_metrics": ["accuracy"]}
    fields = X, np.eye(3)[LABELS], np.linspace(0, 2, 70)
    arguments = dict(zip(["x", "y", "sample_weight"], fields, strict=True))
    return compiled(dense(3, "softmax"), loss, **metrics), arguments | {"validation_data": fields}


@program
def convolutions_with_augmentation_batch_statistics_and_dropout():
    front = [keras.Input((8, 8, 1)), layers.Rescaling(1 / 255), layers.RandomFlip()]
    middle = [layers.Conv2D(3, 3, activation="relu"), layers.BatchNormalization()]
    back = [layers.MaxPooling2D(), layers.Flatten(), layers.Dropout(0.3), layers.Dense(3)]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = compiled(keras.Sequential([*front, *middle, *back]), loss, metrics=["accuracy"])
    return model, dict(x=IMAGES, y=LABELS, batch_size=16, validation_split=0.2)


@program
def fine_tuning_on_a_frozen_base():
    base = keras.Sequential([layers.Dense(4), layers.BatchNormalization()], trainable=False)
    x = keras.Input((4,))
    model = keras.Model(x, layers.Dense(1, kernel_regularizer="l2")(base(x, training=False)))
    rate = keras.optimizers.schedules.CosineDecay(0.05, 12)
    optimizer = keras.optimizers.AdamW(rate, global_clipnorm=1)
    return compiled(model, "huber", optimizer), dict(x=X, y=Y, initial_epoch=1, epochs=4)


@program
def two_heads_and_two_inputs():
    words, facts = (
        keras.Input((None,), dtype="int32", name="words"),
        keras.Input((4,), name="facts"),
    )
    read = layers.GlobalAveragePooling1D()(layers.Embedding(12, 3)(words))
    both = layers.concatenate([read, facts])
    heads = [layers.Dense(1, name="price")(both), layers.Dense(3, "softmax", name="kind")(both)]
    model = compiled(
        keras.Model([words, facts], heads),
        {"price": "mse", "kind": SPARSE_LOSS},
        loss_weights={"price": 0.2, "kind": 1.0},
        metrics={"price": ["mae"], "kind": ["accuracy"]},
    )
    x, y = {"words": TOKENS, "facts": X}, {"price": Y, "kind": LABELS}
    return model, dict(x=x, y=y, validation_split=0.2, validation_freq=2, epochs=4)


@program
def a_siamese_pair_with_a_loss_function():
    def contrastive(same, distance):
        return ops.mean(same * distance**2 + (1 - same) * ops.relu(1 - distance) ** 2)

    tower, pair = dense(2), [keras.Input((4,)), keras.Input((4,))]
    gap = ops.sum(ops.square(tower(pair[0]) - tower(pair[1])), axis=1, keepdims=True)
    model = compiled(keras.Model(pair, ops.sqrt(gap + 1e-7)), contrastive)
    return model, dict(x=[X, X[::-1]], y=(LABELS[::-1] == LABELS).astype("float32"))


@program
def an_autoencoder_with_an_activity_penalty():
    code = layers.Dense(2, "relu", activity_regularizer=keras.regularizers.L1(0.01))
    model = keras.Sequential([keras.Input((4,)), layers.GaussianNoise(0.1), code, layers.Dense(4)])
    return compiled(model, optimizer="adam"), dict(x=X, y=X)


@program
def a_dataframe_and_a_series():
    frame = pd.DataFrame(X.astype("float64"), columns=list("abcd"))
    return compiled(dense(1)), dict(x=frame, y=pd.Series(Y, name="y"), validation_split=0.1)


@program
def a_sparse_matrix():
    model = keras.Sequential([keras.Input((4,), sparse=True), layers.Dense(1)])
    return compiled(model), dict(x=sparse.csr_matrix(X * (X > 0)), y=Y)


@program
def feature_space():
    data = sliced({"size": X[:, 0], "rooms": LABELS, "town": TOWNS}, Y)
    features = {"size": "float_normalized", "rooms": "integer_categorical"}
    space = keras.utils.FeatureSpace(
        features | {"town": "string_categorical"}, crosses=[("rooms", "town")], crossing_dim=4
    )
    space.adapt(data.map(lambda x, y: x))
    model = keras.Model(space.get_inputs(), layers.Dense(1)(space.get_encoded_features()))
    return compiled(model), dict(x=data)


@program
def raw_text():
    texts = tf.constant([f"{town} is {label}" for town, label in zip(TOWNS, LABELS, strict=True)])
    words = layers.TextVectorization(output_sequence_length=4)
    words.adapt(texts)
    steps = [words, layers.Embedding(10, 3), layers.Conv1D(2, 2), layers.GlobalMaxPooling1D()]
    model = keras.Sequential(
        [keras.Input((1,), dtype="string"), *steps, layers.Dense(3, "softmax")]
    )
    return compiled(model, SPARSE_LOSS, "adam"), dict(x=sliced(texts[:, None], LABELS))


# Sequences


@program
def a_masked_tagger():
    steps = [layers.Embedding(12, 3, mask_zero=True), layers.LSTM(3, return_sequences=True)]
    model = keras.Sequential(
        [keras.Input((None,), dtype="int32"), *steps, layers.Dense(12, "softmax")]
    )
    return compiled(model, SPARSE_LOSS, weighted_metrics=["accuracy"]), dict(x=TOKENS, y=TOKENS)


@program
def padded_batches_of_changing_length():
    rows = tf.data.Dataset.from_tensor_slices((tf.RaggedTensor.from_tensor(TOKENS, padding=0), Y))
    data = rows.map(lambda x, y: (x + 0, y)).padded_batch(4).take(5)
    steps = [layers.Embedding(12, 3, mask_zero=True), layers.GRU(3), layers.Dense(1)]
    return compiled(keras.Sequential(steps)), dict(x=data)


@program
def a_stateful_forecaster():
    steps = [keras.Input(batch_shape=(10, 5, 2)), layers.SimpleRNN(3, stateful=True)]
    model = compiled(keras.Sequential([*steps, layers.Dense(1)]))
    return model, dict(x=SERIES, y=Y, batch_size=10, validation_data=(SERIES[:20], Y[:20]))


@program
def windows_of_a_time_series():
    data = keras.utils.timeseries_dataset_from_array(X, Y[5:], 5, batch_size=16)
    model = keras.Sequential(
        [keras.Input((5, 4)), layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(1)]
    )
    return compiled(model, "mae"), dict(x=data, validation_data=data, validation_steps=2)


class Block(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.attention, self.norm = (
            layers.MultiHeadAttention(2, 2, dropout=0.1),
            layers.LayerNormalization(),
        )
        self.widen, self.narrow = layers.Dense(8, "gelu"), layers.Dense(4)
        self.supports_masking = True

    def call(self, x, training=False):
        x = self.norm(x + self.attention(x, x, use_causal_mask=True, training=training))
        return x + self.narrow(self.widen(x))


@program
def a_small_transformer():
    tokens = keras.Input((None,), dtype="int32")
    logits = layers.Dense(12)(Block()(layers.Embedding(12, 4, mask_zero=True)(tokens)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = compiled(keras.Model(tokens, logits), loss, keras.optimizers.SGD(0.05, momentum=0.9))
    return model, dict(x=TOKENS[:, :-1], y=TOKENS[:, 1:], validation_split=0.2)


# Subclasses


class Recommender(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.users, self.films = (
            layers.Embedding(12, 2, embeddings_regularizer="l2") for _ in "uf"
        )

    def call(self, pairs):
        return ops.sigmoid(
            ops.sum(self.users(pairs[:, 0]) * self.films(pairs[:, 1]), 1, keepdims=True)
        )


@program
def a_recommender():
    return compiled(Recommender(), "binary_crossentropy", "adagrad"), dict(x=TOKENS[:, :2], y=Y > 0)


class Distiller(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.student, self.teacher = dense(3), dense(3)
        self.teacher.trainable = False

    def compile(self, optimizer, temperature):
        super().compile(optimizer, metrics=["accuracy"])
        self.temperature = temperature

    def call(self, x):
        return self.student(x)

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        soft = [ops.softmax(logits / self.temperature) for logits in (self.teacher(x), y_pred)]
        hard = keras.losses.sparse_categorical_crossentropy(y, y_pred, from_logits=True)
        return ops.mean(hard + keras.losses.kl_divergence(*soft))


@program
def distillation_by_compute_loss():
    model = Distiller()
    model.compile("adam", temperature=3)
    return model, dict(x=X, y=LABELS, validation_data=(X, LABELS))


class Endpoint(keras.Layer):
    def call(self, inputs):
        target, predicted = inputs
        self.add_loss(ops.mean(ops.square(target - predicted)))
        return predicted


@program
def no_targets_and_a_loss_in_a_layer():
    x, target = keras.Input((4,), name="x"), keras.Input((1,), name="target")
    model = keras.Model({"x": x, "target": target}, Endpoint()([target, dense(1)(x)]))
    return compiled(model, None), dict(x={"x": X, "target": Y[:, None]})


class Sampling(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator(1)

    def call(self, mean, log_variance):
        return mean + ops.exp(log_variance / 2) * keras.random.normal(
            ops.shape(mean), seed=self.seeds
        )


class VAE(keras.Model):
    """As in Keras's example, it has no `call`. Its decoder is what gets served."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.encoder, self.sampling = dense(4), Sampling()
        self.served = keras.Sequential([keras.Input((2,)), layers.Dense(4)])
        self.trackers = [keras.metrics.Mean(name=name) for name in ("loss", "kl_loss")]

    @property
    def metrics(self):
        return self.trackers

    def train_step(self, x):
        with tf.GradientTape() as tape:
            mean, log_variance = ops.split(self.encoder(x), 2, axis=1)
            kl = ops.mean(mean**2 + ops.exp(log_variance) - log_variance - 1) / 2
            loss = ops.mean((self.served(self.sampling(mean, log_variance)) - x) ** 2) + kl
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        for tracker, value in zip(self.trackers, (loss, kl), strict=True):
            tracker.update_state(value)
        return {tracker.name: tracker.result() for tracker in self.trackers}


@program
def a_variational_autoencoder():
    return compiled(VAE(), None, "adam"), dict(x=X)


class GAN(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.served, self.critic = dense(4), dense(1)
        self.seeds = keras.random.SeedGenerator(2)

    def compile(self, for_generator, for_critic):
        super().compile()
        self.for_generator, self.for_critic = for_generator, for_critic

    def train_step(self, real):
        noise = keras.random.normal(ops.shape(real), seed=self.seeds)
        with tf.GradientTape(persistent=True) as tape:
            fake = self.critic(self.served(noise))
            d_loss = ops.mean(ops.softplus(fake) + ops.softplus(-self.critic(real)))
            g_loss = ops.mean(ops.softplus(-fake))
        jobs = (self.for_critic, self.critic, d_loss), (self.for_generator, self.served, g_loss)
        gradients = [tape.gradient(loss, part.trainable_weights) for _, part, loss in jobs]
        for (optimizer, part, _), gradient in zip(jobs, gradients, strict=True):
            optimizer.apply(gradient, part.trainable_weights)
        return {"d_loss": d_loss, "g_loss": g_loss}


@program
def a_gan():
    model = GAN()
    model.compile(keras.optimizers.Adam(0.01), keras.optimizers.Adam(0.02))
    return model, dict(x=sliced(X))


class Noisy(keras.Sequential):
    """Its steps are its own. They use TensorFlow's random numbers and the batch's static size."""

    def train_step(self, data):
        x, y = data
        return super().train_step((x + tf.random.normal([x.shape[0], 4]), y))

    def test_step(self, data):
        return super().test_step(data) | {"rows": tf.shape(data[0])[0]}


@program
def steps_of_its_own():
    data = sliced(X, Y, size=10).map(lambda x, y: (x, y))
    return compiled(Noisy([layers.Dense(1)]), metrics=["mae"]), dict(x=data, validation_data=data)


class Jitter(keras.Layer):
    def call(self, x):
        return x + tf.random.normal(tf.shape(x), stddev=0.1)


@program
def tensorflows_random_numbers_and_a_short_last_batch():
    model = keras.Sequential([Jitter(), layers.Dense(1)])
    return compiled(model), dict(x=X, y=Y, validation_split=0.1)


class Counting(keras.Sequential):
    def train_step(self, data):
        return super().train_step(data) | {"rate": self.optimizer.learning_rate}


@program
def a_step_that_adds_to_logs_with_a_value_for_each_class():
    never = keras.initializers.Constant([0, 0, -np.inf])  # The third class is masked.
    model = Counting([keras.Input((4,)), layers.Dense(3, "softmax", bias_initializer=never)])
    metrics = [keras.metrics.F1Score(name="f1")]
    return compiled(model, metrics=metrics), dict(x=X, y=np.eye(3)[LABELS % 2])


# Other data


class Batches(keras.utils.PyDataset):
    """It changes its rows after each epoch, as one that shuffles would."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.order = np.arange(70)

    def __len__(self):
        return 5

    def __getitem__(self, at):
        rows = self.order[16 * at :][:16]
        return X[rows], LABELS[rows]

    def on_epoch_end(self):
        self.order = np.roll(self.order, 7)


@program
def a_py_dataset():
    arguments = dict(x=Batches(), validation_data=Batches(), class_weight={0: 2, 1: 1, 2: 0.5})
    return compiled(dense(3, "softmax"), SPARSE_LOSS), arguments


@program
def a_py_dataset_with_workers():
    return compiled(dense(3, "softmax"), SPARSE_LOSS), dict(x=Batches(workers=2))


@program
def an_endless_generator():
    def generate():
        while True:
            for start in range(0, 70, 10):
                yield X[start : start + 10], Y[start : start + 10]

    return compiled(dense(1)), dict(x=generate(), steps_per_epoch=3)


@program
def a_repeated_dataset():
    data = sliced(X, Y).repeat()
    arguments = dict(x=data, steps_per_epoch=3, validation_data=data, validation_steps=2)
    return compiled(dense(1), steps_per_execution=2), arguments


@program
def arrays_in_epochs_of_a_few_steps():
    return compiled(dense(1)), dict(x=X, y=Y, batch_size=9, steps_per_epoch=3, epochs=5)


@program
def a_pipeline_that_loses_its_shapes():
    def through_numpy(x, y):
        return tf.numpy_function(np.copy, [x], tf.float32), y

    model = keras.Sequential([layers.Flatten(), layers.Dense(1)])
    return compiled(model), dict(x=sliced(SERIES, Y).map(through_numpy))


# Optimizers, precision and modes


@program
def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        steps = [keras.Input((4,)), layers.Dense(5, "tanh"), layers.Dense(1, dtype="float32")]
        return compiled(keras.Sequential(steps)), dict(x=X, y=Y, batch_size=8)
    finally:
        keras.mixed_precision.set_global_policy("float32")


@program
def accumulated_gradients_and_averaged_weights():
    optimizer = keras.optimizers.Adam(0.05, gradient_accumulation_steps=2, use_ema=True)
    callbacks = [keras.callbacks.SwapEMAWeights()]
    arguments = dict(x=X, y=Y, batch_size=8, validation_data=(X, Y), callbacks=callbacks)
    return compiled(dense(1), optimizer=optimizer), arguments


@program
def dropout_under_xla():
    model = keras.Sequential([keras.Input((4,)), layers.Dropout(0.5), layers.Dense(1)])
    return compiled(model, jit_compile=True), dict(x=sliced(X, Y).map(lambda x, y: (x, y)))


@program
def run_eagerly():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1)])

    def loss(y, output):
        return (y - output) ** 2 / float(y.numpy().std())

    return compiled(model, loss, run_eagerly=True), dict(x=X, y=Y)


@program
def callbacks_that_steer():
    back = keras.callbacks
    callbacks = [
        back.ReduceLROnPlateau(patience=1),
        back.EarlyStopping("val_mae", patience=3, restore_best_weights=True),
        back.TerminateOnNaN(),
    ]
    arguments = dict(x=X, y=Y, epochs=30, validation_data=(X, -Y), callbacks=callbacks)
    return compiled(dense(1), metrics=["mae"]), arguments
