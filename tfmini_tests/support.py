"""Small tools that several test files share."""

from contextlib import contextmanager

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._engine import xla


def on_numpy():
    """A block that never compiles, for tests of many cases."""
    return setting(device=HOST)


def values(structure):
    """A structure with each tensor replaced by nested lists of its elements."""

    def plain(x):
        return None if x is None else np.asarray(tf.convert_to_tensor(x).numpy()).tolist()

    return tf.nest.map_structure(plain, structure)


def expect_none(found):
    """Fail with each thing that was found on a line of its own."""
    if lines := [str(each) for each in found]:
        pytest.fail("\n".join(lines), pytrace=False)


@contextmanager
def raises(error, *words):
    """The block raises `error`, with each of `words` in the message."""
    with pytest.raises(error) as caught:
        yield caught
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)


@contextmanager
def compiles(count):
    """XLA compiles `count` executables in the block."""
    before = xla.cache.compilations
    yield
    assert xla.cache.compilations - before == count


def counted(body, **options):
    """A tf.function of `body`, and a list that gains the arguments of each trace."""
    traces = []

    def function(*args, **kwargs):
        traces.append(args)
        return body(*args, **kwargs)

    return tf.function(function, **options), traces
