"""Every public name has a docstring that lists its arguments and says what it returns."""

import inspect
import re

import pytest

import tfregress
from tfregress.runs.network import Network
from tfregress.training.training_run import TrainingRun


def own_methods(kind):
    """Find the public methods that tfregress defines, without the hooks that Keras calls."""
    hooks = {"build", "call", "compute_output_shape", "get_config", "load_own_variables"}
    return [
        method
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if method.__module__.startswith("tfregress") and name[0] != "_" and name not in hooks
    ]


def public_names():
    modules = tfregress, tfregress.layers, tfregress.families
    names = [getattr(module, name) for module in modules for name in module.__all__]
    names += [tfregress.families.Family.loss, tfregress.families.Family.mean]
    layers = [getattr(tfregress.layers, name) for name in tfregress.layers.__all__]
    estimators = tfregress.LinearRegressor, tfregress.LinearClassifier
    for kind in (*estimators, TrainingRun, Network, *filter(inspect.isclass, layers)):
        names += own_methods(kind)
    return list(dict.fromkeys(filter(callable, names)))


def arguments(public):
    if inspect.isclass(public) and not inspect.isfunction(public.__init__):
        return set()
    return set(inspect.signature(public).parameters) - {"self", "kwargs"}


@pytest.mark.parametrize("public", public_names(), ids=lambda public: public.__qualname__)
def test_the_docstring_is_whole(public):
    text = inspect.cleandoc(public.__doc__ or "")
    assert text
    section = "".join(re.findall(r"^Args:\n((?:    .*\n?)+)", text, re.M))
    listed = re.findall(r"\w+", " ".join(re.findall(r"^    (\w[\w, ]*):", section, re.M)))
    assert set(listed) - {"kwargs"} == arguments(public)
    if inspect.isfunction(public) and public.__annotations__["return"] is not None:
        assert re.search(r"\breturns?\b", text, re.I)
