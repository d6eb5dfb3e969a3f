"""Five passes of scikit-learn's out-of-core logistic regression over Parquet files.

python partial_fit.py MODEL FILE...
"""

import sys

import joblib
import numpy as np
from pyarrow import parquet
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

model, *files = sys.argv[1:]
rows = sum(parquet.read_metadata(file).num_rows for file in files)
# The default schedule is far from the optimum after five passes at so small a penalty.
descent = SGDClassifier(
    "log_loss", alpha=1 / rows, learning_rate="invscaling", eta0=0.01, shuffle=False
)
scaler = None
for _ in range(5):
    for file in files:
        for batch in parquet.ParquetFile(file).iter_batches(65_536):
            X = batch.drop_columns("y").to_tensor().to_numpy()
            scaler = scaler or StandardScaler().fit(X)
            descent.partial_fit(scaler.transform(X), np.asarray(batch["y"]), classes=[0, 1])
joblib.dump(make_pipeline(scaler, descent), model)
