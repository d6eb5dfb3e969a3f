"""The scikit-learn face of tfregress, on `fitting.fit.fit` and its `Model`."""
