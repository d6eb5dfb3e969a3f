"""What `tfregress predict` does, as an analyst's script.

python pandas_predict.py MODEL FILE OUT ENGINE
"""

import sys

import joblib
import pandas as pd
import pyarrow as pa
from pyarrow import csv

model, file, out, engine = sys.argv[1:]
X = pd.read_csv(file, engine=engine, dtype=dict.fromkeys(["region", "plan"], "category"))
chances = joblib.load(model).predict_proba(X)
answers = pd.DataFrame({"prediction": chances.argmax(1), "p0": chances[:, 0], "p1": chances[:, 1]})
if engine == "pyarrow":
    csv.write_csv(pa.table(answers), out)
else:
    answers.to_csv(out, index=False)
