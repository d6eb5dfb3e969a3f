import pytest
import tensorflow as tf


@pytest.fixture(autouse=True)
def _no_global_seed():
    yield
    tf.random.set_seed(None)
