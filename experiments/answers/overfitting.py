"""It stops ten epochs after the lowest validation loss, and goes back to the weights of that epoch.

The weights have had no time to grow large, so the effect is much like a penalty's. The held-out
rows have now helped to choose the model, so a fair score needs other rows still.
"""

import keras
import numpy as np
from sklearn.model_selection import train_test_split
from tfregress.experiments.kit import chips, default_options
from tfregress.experiments.overfitting import classifier, products


def answer() -> dict[str, float]:
    data = chips(default_options())
    x, x_val, y, y_val = train_test_split(products(data.x), data.y, test_size=1 / 3, random_state=0)
    model = classifier(x, rate=0.5, alpha=0)
    stop = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    history = model.fit(
        x, y, len(y), epochs=1000, validation_data=(x_val, y_val), callbacks=[stop], verbose=0
    )
    losses = history.history["val_loss"]
    return {
        "epochs": len(losses),
        "best epoch": int(np.argmin(losses)) + 1,
        "lowest val_loss": min(losses),
        "val_loss now": model.evaluate(x_val, y_val, verbose=0)[0],
    }


if __name__ == "__main__":
    print(answer())
