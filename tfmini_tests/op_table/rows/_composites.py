"""Ragged and sparse arguments, which a call holds as dicts of their arrays."""

import functools
import math

import numpy as np

from tfmini_tests.op_table import Row, array

NUMBERS = ("float32", "float64", "int32")


def ragged_of(values, *lengths):
    values = values if isinstance(values, np.ndarray) else array(values)
    return {"values": values, "rank": values.ndim, "lengths": [array(n, "int64") for n in lengths]}


def ranked(x):
    """A dense tensor whose rank is static in every mode."""
    return ragged_of(x)


def ragged(r, dtype=None, depth=None, rows=None, inner=None, make=None, **limits):
    count, levels = r.size() if rows is None else rows, []
    for _ in range(depth or r.int(1, 2)):
        levels.append([r.int(0, 3) for _ in range(count)])
        count = sum(levels[-1])
    shape = [count, *([r.int(1, 2)] * r.chance(0.3) if inner is None else inner)]
    values = make(r, shape) if make else r.tensor(dtype or r.choice(NUMBERS), shape, **limits)
    return ragged_of(values, *levels)


def rank(x):
    return x["rank"] + len(x["lengths"])


def split_alike(r, x, dtype=None):
    return {**x, "values": r.tensor(dtype or x["values"].dtype.name, x["values"].shape)}


def sparse_of(indices, values, shape):
    indices = array(indices, "int64").reshape(len(values), len(shape))
    values = values if isinstance(values, np.ndarray) else array(values)
    return {
        "indices": indices,
        "values": values,
        "shape": array(shape, "int64"),
        "rank": len(shape),
    }


def sparse(r, dtype=None, shape=None, **limits):
    shape = r.shape(1, 3, empty=0) if shape is None else shape
    chosen = [at for at in range(math.prod(shape)) if r.chance(0.45)]
    indices = np.stack(np.unravel_index(np.array(chosen, int), shape), 1)
    return sparse_of(indices, r.tensor(dtype or r.choice(NUMBERS), [len(chosen)], **limits), shape)


def built(tf, x):
    if isinstance(x, list):
        return [built(tf, each) for each in x]
    if not isinstance(x, dict) or "rank" not in x:
        return x
    if "indices" in x:
        return tf.SparseTensor(
            tf.ensure_shape(x["indices"], [None, x["rank"]]),
            tf.ensure_shape(x["values"], [None]),
            tf.ensure_shape(x["shape"], [x["rank"]]),
        )
    values = tf.ensure_shape(x["values"], [None] * x["rank"])
    return tf.RaggedTensor.from_nested_row_lengths(values, x["lengths"])


def row(name, draw, apply=None, **options):
    """A Row whose arguments and results may be ragged or sparse. `apply` is as in Row."""

    def run(tf, *args, **kwargs):
        function = functools.partial(apply, tf) if apply else made.function(tf)
        args, kwargs = built(tf, list(args)), {key: built(tf, x) for key, x in kwargs.items()}
        return tf.nest.flatten(function(*args, **kwargs), expand_composites=True)

    made = Row(name, draw, apply=run, **{"draws": 2, **options})
    return made
