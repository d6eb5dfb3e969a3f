"""The scikit-learn face of tfregress.

`settings` and `fitting` do not import scikit-learn, so `tfregress fit` need not wait for it.
"""
