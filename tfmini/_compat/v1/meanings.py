"""What tf.compat.v1 makes of the names whose arguments or meaning changed in TensorFlow 2.

Each takes the new function and the arguments that differ. `names.ORDERS` gives the old order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core import nest
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand
from tfmini._graph.v1.operations import Operation
from tfmini._ops.nn.ctc import sparse_ctc_loss


def _dropout(new: Any, x: Operand, keep_prob: Any = None, rate: Any = None, **rest: Any) -> Any:
    if (keep_prob is None) == (rate is None):
        raise ArgumentError("dropout: pass either `keep_prob` or `rate`, which is 1 - keep_prob.")
    return new(x, 1 - keep_prob if rate is None else rate, **rest)


def _where(new: Any, condition: Operand, x: Any = None, y: Any = None, name: Any = None) -> Any:
    """A vector chooses rows, where TensorFlow 2 broadcasts it along the last axis."""
    if x is None or y is None:
        return new(condition, x, y, name)
    condition, (x, y) = as_tensor(condition, op="where"), as_tensors("where", x=x, y=y)
    further = tf.ones([tf.rank(x) - tf.rank(condition)], "int32")
    return new(tf.reshape(condition, tf.concat([tf.shape(condition), further], 0)), x, y, name)


def _cross_entropy(
    new: Any, labels: Operand, logits: Operand, dim: int = -1, name: object = None, axis: Any = None
) -> Any:
    labels = as_tensor(labels, op="softmax_cross_entropy_with_logits", argument="labels")
    return new(tf.stop_gradient(labels), logits, dim if axis is None else axis, name)


def _cond(new: Any, pred: Operand, true_fn: Any = None, false_fn: Any = None, **rest: Any) -> Any:
    """An operation in a result gives a flag, by which a session can ask for its branch."""

    def branch(function: object, flag: bool) -> Any:
        def flagged(leaf: object) -> object:
            with tf.control_dependencies([leaf] if isinstance(leaf, Operation) else []):
                return tf.identity(flag) if isinstance(leaf, Operation) else leaf

        return (lambda: nest.map_structure(flagged, function())) if callable(function) else function

    strict = rest.pop("strict", False)
    result = new(pred, branch(true_fn, True), branch(false_fn, False), **rest)
    is_lone = type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_lone and not strict else result


def _while_loop(new: Any, return_same_structure: bool = False, **rest: Any) -> Any:
    result = new(**rest)
    return result[0] if not return_same_structure and len(nest.flatten(result)) == 1 else result


def _constant(new: Any, value: Operand, dtype: Any = None, shape: Any = None, **rest: Any) -> Any:
    """If `shape` has room for more values, the last one repeats."""
    verifies = rest.pop("verify_shape", False)
    if shape is None or not isinstance(value, list | tuple):
        return new(value, dtype, shape, **rest)
    return new(tf.make_ndarray(tf.make_tensor_proto(value, dtype, shape, verifies)), **rest)


def _gradients(new: Any, name: str = "gradients", **rest: Any) -> Any:
    with tf.compat.v1.name_scope(name):
        return new(**rest)


def _split(new: Any, input: Operand, result_type: str = "SparseTensor", **rest: Any) -> Any:
    text = as_tensor(input)
    found = new(text[None] if text.shape.rank == 0 else text, **rest)
    return found.to_sparse() if result_type == "SparseTensor" else found


def _beam_search(new: Any, merge_repeated: bool = True, **rest: Any) -> Any:
    paths, scores = new(**rest)
    return [_without_repeats(path) if merge_repeated else path for path in paths], scores


def _without_repeats(path: Any) -> Any:
    (rows, columns), labels = tf.unstack(path.indices, axis=1), path.values
    kept = (columns == 0) | (labels != tf.roll(labels, 1, 0))
    rows, labels = rows[kept], labels[kept]
    columns = tf.range(tf.size(rows), dtype="int64") - tf.searchsorted(rows, rows, out_type="int64")
    width = tf.reduce_max(tf.concat([columns + 1, [0]], 0))
    return type(path)(tf.stack([rows, columns], 1), labels, tf.stack([path.dense_shape[0], width]))


MEANINGS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "constant": _constant,
    "gradients": _gradients,
    "where": _where,
    "while_loop": _while_loop,
    "nn.ctc_beam_search_decoder": _beam_search,
    "nn.ctc_loss": lambda new, labels, inputs, **rest: sparse_ctc_loss(labels, inputs, **rest),
    "nn.dropout": _dropout,
    "nn.softmax_cross_entropy_with_logits": _cross_entropy,
    "strings.split": _split,
}
