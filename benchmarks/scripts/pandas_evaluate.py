"""What `tfregress evaluate` does, as an analyst's script.

python pandas_evaluate.py MODEL FILE ENGINE
"""

import sys

import joblib
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

model, file, engine = sys.argv[1:]
X = pd.read_csv(file, engine=engine, dtype=dict.fromkeys(["region", "plan"], "category"))
y, chances = X["churn"], joblib.load(model).predict_proba(X)[:, 1]
print(accuracy_score(y, chances > 0.5), log_loss(y, chances), roc_auc_score(y, chances))
