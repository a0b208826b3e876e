"""Small models and data."""

import numpy as np

from tfmini import keras

_random = np.random.default_rng(0)
X, Y = (
    _random.normal(size=(16, 3)).astype("float32"),
    _random.normal(size=(16, 1)).astype("float32"),
)


def line(**options):
    """A model with one dense layer, and the same first weights each time."""
    layer = keras.layers.Dense(1, kernel_initializer="ones", **options)
    return keras.Sequential([keras.Input([3]), layer])


def assert_same_weights(one, other, tolerance=1e-5):
    assert len(one.variables) == len(other.variables)
    for a, b in zip(one.variables, other.variables):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=tolerance, atol=tolerance)
