"""The classic regression tutorials, each a short module on tfregress's layers and tape loop."""

from tfregress.terminal import configure_tensorflow

configure_tensorflow()  # `python -m experiments.NAME` comes here before its own imports.

TITLES = {
    "population_profit": "A line through profit against population",
    "population_profit_sgd": "The same line by mini-batches, with validation",
    "house_prices": "A plane through price against size and bedrooms",
    "house_prices_sgd": "The same plane by mini-batches",
    "house_features": "One row a step, as SGDRegressor does it",
    "noisy_line": "Watching the weights of a line converge",
    "frameworks": "One recipe in NumPy, TF1, PyTorch, Keras fit and the tape loop",
    "quadratic_as_line": "A line cannot fit a parabola",
    "quadratic_feature": "A squared feature can",
    "feature_selection": "Descent, and the lasso, pick x² from x, x² and x³",
    "cosine_polynomial": "Thirteen powers fit a cosine in a million steps",
    "sigmoid_boundary": "Logistic regression and its boundary",
    "digits_softmax": "Softmax with L2 on 5,000 digits",
    "mnist_softmax": "Softmax on MNIST by mini-batches",
}
