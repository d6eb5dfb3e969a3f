"""What `tfregress fit` does, as an analyst's script: score on a hold-out, refit, and save.

python pandas_fit.py FILE MODEL ENGINE
"""

import sys

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

file, model, engine = sys.argv[1:]
text = ["region", "plan"]
X = pd.read_csv(file, engine=engine, dtype=dict.fromkeys(text, "category"))
y = X.pop("churn")
columns = make_column_transformer(
    (OneHotEncoder(sparse_output=False), text), remainder=StandardScaler()
)
pipeline = make_pipeline(columns, LogisticRegression(solver="newton-cholesky", tol=1e-6))

X_train, X_held, y_train, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
held = pipeline.fit(X_train, y_train).predict_proba(X_held)[:, 1]
print("accuracy", accuracy_score(y_held, held > 0.5), "log loss", log_loss(y_held, held))
print("AUC", roc_auc_score(y_held, held))
joblib.dump(pipeline.fit(X, y), model)
