"""Run a call under `tf`, which is TensorFlow or tfmini: eagerly, traced, or under a tape."""

from typing import NamedTuple

import numpy as np

from tfmini_tests.op_table.draw import INEXACT
from tfmini_tests.op_table.row import array, const, dtype, dtype_name

# What tracing is told about an argument's shape.
MODES = {
    "known": lambda shape: shape,
    "none": lambda shape: [None] * len(shape),
    "mixed": lambda shape: [size if axis % 2 else None for axis, size in enumerate(shape)],
    "unranked": lambda shape: None,
}
_NO_KERNEL = ("Could not find device for node", "No OpKernel", "No registered")
_NO_DTYPE = ("not in the list of allowed values", "not in list of allowed values")


class Failure(NamedTuple):
    classes: list[str]  # the error's class, then its bases
    message: str


class Sparse(NamedTuple):
    """A gradient that came as IndexedSlices."""

    dense: np.ndarray


def attempt(function, *args):
    """The result of a function, or its Failure."""
    try:
        return function(*args)
    except Exception as error:
        text = " ".join(str(error).split())
        if any(words in text for words in _NO_DTYPE):
            text = "no such dtype"
        elif any(words in text for words in _NO_KERNEL):
            text = "no kernel"
        classes = [base.__name__ for base in type(error).__mro__]
        if "_Mkl" in text and classes[0] == "AbortedError":  # oneDNN's word for a misfit
            classes[0] = "InvalidArgumentError"
        return Failure(classes, text[:300])


def _tensor(tf, x):
    return tf.constant(x, tf.as_dtype(dtype_name(x)))


def _numpy(tensor):
    return array(tensor.numpy(), tensor.dtype.name)


def _apply(tf, row, call, tensors):
    """The op's results as a flat list, with `tensors` in the places of the call's arrays."""
    tensors = iter(tensors)

    def convert(leaf):
        if isinstance(leaf, np.ndarray):
            return next(tensors)
        if isinstance(leaf, const):
            return _tensor(tf, leaf.value)
        return tf.as_dtype(leaf.name) if isinstance(leaf, dtype) else leaf

    args, kwargs = call.map(convert)
    results = row.apply(tf, *args, **kwargs) if row.apply else row.function(tf)(*args, **kwargs)
    return [tf.convert_to_tensor(x) for x in tf.nest.flatten(results) if tf.is_tensor(x)]


def eager(tf, row, call, arrays=None):
    tensors = [_tensor(tf, x) for x in arrays or call.arrays]
    return [_numpy(result) for result in _apply(tf, row, call, tensors)]


def trace(tf, row, call, mode, body=_apply):
    """The static shapes of the results, and a function that computes the results."""
    specs = [tf.TensorSpec(MODES[mode](x.shape), dtype_name(x)) for x in call.arrays]
    shapes = []

    def function(*tensors):
        results = body(tf, row, call, tensors)
        shapes[:] = [None if x.shape.rank is None else x.shape.as_list() for x in results]
        return results

    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return shapes, lambda: [_numpy(x) for x in concrete(*[_tensor(tf, x) for x in call.arrays])]


def upstream(result):
    """The gradient that is fed to a result: uneven, so that a misplaced element shows."""
    weights = (np.arange(result.size).reshape(result.shape) * 3 % 7 - 2.5) / 4
    return array(weights * (1 + 0.5j if result.dtype.kind == "c" else 1), result.dtype)


def _backward(tf, row, call, tensors, results, body=_apply):
    sources = [x for x in tensors if x.dtype.name in INEXACT]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        targets = [y for y in body(tf, row, call, tensors) if y.dtype.name in INEXACT]
    upstreams = [_tensor(tf, upstream(y)) for y in results if dtype_name(y) in INEXACT]
    return tape.gradient(targets, sources, upstreams) if targets and sources else []


def gradients(tf, row, call, results):
    """For each inexact array of the call: None, an array, or Sparse."""
    found = _backward(tf, row, call, [_tensor(tf, x) for x in call.arrays], results)
    dense = [None if g is None else _numpy(tf.convert_to_tensor(g)) for g in found]
    return [Sparse(x) if isinstance(g, tf.IndexedSlices) else x for g, x in zip(found, dense)]


def present_gradients(results):
    """A body that gives the gradients that are not None."""

    def body(*args):
        return [args[0].convert_to_tensor(g) for g in _backward(*args, results) if g is not None]

    return body


def traced_gradients(tf, row, call, results, mode):
    """The gradients that are not None, from a tape inside a traced function."""
    return trace(tf, row, call, mode, present_gradients(results))[1]()


def gradients_around_a_call(tf, row, call, results):
    """The gradients that are not None, from a tape around a call of a traced function."""

    def body(tf, row, call, tensors):
        return tf.function(lambda xs: _apply(tf, row, call, xs), autograph=False)(tensors)

    found = _backward(tf, row, call, [_tensor(tf, x) for x in call.arrays], results, body)
    return [_numpy(tf.convert_to_tensor(g)) for g in found if g is not None]


def answer(tf, row, call, modes=tuple(MODES)):
    """A Failure, or the results with their gradients and their static shapes in each mode."""
    results = attempt(eager, tf, row, call)
    if isinstance(results, Failure):
        return results
    traces = {mode: attempt(trace, tf, row, call, mode) for mode in modes}
    return {
        "results": results,
        "gradients": [] if row.random else attempt(gradients, tf, row, call, results),
        "static": {mode: t if isinstance(t, Failure) else t[0] for mode, t in traces.items()},
    }
