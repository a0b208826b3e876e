"""Gamma, Poisson and binomial draws follow their laws, on either engine."""

import jax
import numpy as np
import pytest
from scipy import stats

import tfmini as tf
from tfmini._ops.random import philox, rejection

COUNT = 20_000
LAWS = {
    "gamma": (stats.gamma, [[0.05], [0.9], [1], [7], [1e12]]),
    "poisson": (stats.poisson, [[0.1], [9.9], [10], [300], [1e14]]),
    "binomial": (stats.binom, [[1, 0.5], [19, 0.5], [20, 0.5], [500, 0.99], [1e9, 0.3]]),
}


def drawn(xp, name, *parameters):
    key = philox.unpacked(xp, xp.array([1, 2]))
    return getattr(rejection, name)(xp, key, *map(xp.asarray, parameters))


@pytest.mark.parametrize("name", LAWS)
def test_the_law_holds_and_the_engines_agree(name):
    law, rows = LAWS[name]
    parameters = np.repeat(np.float64(rows), COUNT, 0).T
    found = drawn(np, name, *parameters)
    with jax.enable_x64():
        compiled = jax.jit(lambda *xs: drawn(jax.numpy, name, *xs))(*parameters)
    np.testing.assert_allclose(compiled, found, rtol=1e-9)
    for row, sample in zip(rows, found.reshape(-1, COUNT)):
        points = np.quantile(sample, np.linspace(0.001, 0.999, 50), method="lower")
        below = (sample[:, None] <= points).mean(0)
        assert np.abs(below - law.cdf(points, *row)).max() < 1.7 / COUNT**0.5, row


def test_odd_parameters_end_in_a_compiled_function():
    odd = tf.constant([np.nan, np.inf, -1.0, 0.0])

    @tf.function(jit_compile=True)
    def draw(x):
        return [
            tf.random.stateless_gamma([4], [1, 2], x),
            tf.random.stateless_poisson([4], [1, 2], x, tf.float32),
            tf.random.stateless_binomial([4], [1, 2], 5.0, x, tf.float32),
        ]

    wanted = [[np.nan, np.inf, np.nan, np.nan], [np.nan, np.inf, 0, 0], [np.nan, 5, 0, 0]]
    np.testing.assert_array_equal(draw(odd), wanted)
