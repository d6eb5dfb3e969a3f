"""You want shuffle, then batch: only that mixes the rows anew in each epoch.

Batch then shuffle keeps the same rows together for ever, and changes only the order of the batches.
A cache after the shuffle repeats the first epoch's order in all the others.
"""

import tensorflow as tf


def answer() -> dict[str, list[list[list[int]]]]:
    rows = tf.data.Dataset.range(6)
    pipelines = {
        "shuffle, batch": rows.shuffle(6, seed=1).batch(2),
        "batch, shuffle": rows.batch(2).shuffle(3, seed=1),
        "shuffle, cache": rows.shuffle(6, seed=1).cache().batch(2),
    }
    return {
        name: [[batch.numpy().tolist() for batch in dataset] for _ in range(2)]
        for name, dataset in pipelines.items()
    }


if __name__ == "__main__":
    print(answer())
