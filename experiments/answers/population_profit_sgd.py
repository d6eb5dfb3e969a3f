"""Each loss is then the mean over all the epochs so far.

Since the early epochs were the worst, it is too high, and it hides how the model is doing now.
"""

import keras


def answer() -> dict[str, list[float]]:
    results: dict[str, list[float]] = {"reset": [], "not reset": []}
    for name, shown in results.items():
        metric = keras.metrics.Mean()
        for loss in (9, 3, 0):
            if name == "reset":
                metric.reset_state()
            metric.update_state(loss)
            shown.append(float(metric.result()))
    return results


if __name__ == "__main__":
    print(answer())
