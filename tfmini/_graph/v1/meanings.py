"""What tf.compat.v1 makes of the names whose arguments or meaning changed in TensorFlow 2."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tfmini._core import nest
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand
from tfmini._graph.v1.graph import named
from tfmini._io.records import tf_record_iterator
from tfmini._ops.array.create import ones
from tfmini._ops.array.create import range as range_
from tfmini._ops.array.join import concat, stack, unstack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.roll import roll
from tfmini._ops.array.shapes import rank, shape, size, stop_gradient
from tfmini._ops.math.reductions import reduce_max
from tfmini._ops.math.sorting import searchsorted
from tfmini._ops.nn.ctc import sparse_ctc_loss

# How many arguments have the same positions in both versions. Later ones need their keywords.
_BY_COUNT = {
    0: "sparse.split",
    1: """
        assert_negative assert_non_negative assert_non_positive assert_positive assert_scalar
        length shape size
    """,
    2: """
        argmax argmin assert_equal assert_greater assert_greater_equal assert_less
        assert_less_equal assert_none_equal assert_rank assert_rank_at_least assert_rank_in
        boolean_mask convert_to_tensor depth_to_space draw_bounding_boxes embedding_lookup
        gather_nd parse_example parse_single_example sample_distorted_bounding_box space_to_depth
        sparse.concat to_code to_graph transpose
    """,
    3: """
        cond confusion_matrix decode_raw embedding_lookup_sparse gather moments ones_like pad
        sparse.reduce_max sparse.reduce_sum sparse.segment_mean sparse.segment_sum
        sparse.segment_sqrt_n substr weighted_moments zeros_like
    """,
    4: "assert_near conv1d conv2d decode_csv depthwise_conv2d gradients",
    5: "safe_embedding_lookup_sparse separable_conv2d",
    6: "conv2d_transpose conv3d_transpose",
    7: "while_loop",
    9: "nce_loss sampled_softmax_loss",
}
_POSITIONAL = {name: count for count, names in _BY_COUNT.items() for name in names.split()}
RENAMED = {
    **dict.fromkeys(["dim", "dimension", "reduction_indices", "squeeze_dims"], "axis"),
    **dict.fromkeys(["input_tensor", "string_tensor", "tensor", "value"], "input"),
    **dict.fromkeys(["dilation_rate", "rate"], "dilations"),
    "box_ind": "box_indices",
    "filter": "filters",
    "keep_dims": "keepdims",
    "msg": "message",
}
_DROPPED = {"io.tf_record_iterator": tf_record_iterator}  # by which TensorBoard reads its logs
_LACKING = {
    "image.resize": "which puts pixels' corners where tf.image.resize puts their centres",
    "strings.split": "which gives a SparseTensor where tf.strings.split gives a vector",
    **dict.fromkeys(
        ["batch_to_space", "space_to_batch", "nn.space_to_batch"],
        "whose arguments are in another order",
    ),
    **dict.fromkeys(["initializers", "losses", "metrics"], "which differ from tf.keras's"),
    **dict.fromkeys(["saved_model.load", "test.compute_gradient"], "which works in a session"),
    **{
        f"summary.{kind}": "which gives a proto where tf.summary's writes a file"
        for kind in ("audio", "histogram", "image", "scalar", "text")
    },
}


def _dropout(
    new: Any,
    x: Operand,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: Any = None,
    name: str | None = None,
    rate: Any = None,
) -> Any:
    if (keep_prob is None) == (rate is None):
        raise ArgumentError("dropout: pass either `keep_prob` or `rate`, which is 1 - keep_prob.")
    return new(x, 1 - keep_prob if rate is None else rate, noise_shape, seed, name)


def _where(
    new: Any,
    condition: Operand,
    x: Operand | None = None,
    y: Operand | None = None,
    name: str | None = None,
) -> Any:
    """A vector chooses rows, where TensorFlow 2 broadcasts it along the last axis."""
    if x is None or y is None:
        return new(condition, x, y, name)
    condition, (x, y) = as_tensor(condition, op="where"), as_tensors("where", x=x, y=y)
    further = ones([rank(x) - rank(condition)], "int32")
    return new(reshape(condition, concat([shape(condition), further], 0)), x, y, name)


def _cross_entropy(
    new: Any, labels: Operand, logits: Operand, dim: int = -1, name: Any = None, axis: Any = None
) -> Any:
    labels = as_tensor(labels, op="softmax_cross_entropy_with_logits", argument="labels")
    return new(stop_gradient(labels), logits, dim if axis is None else axis, name)


def _cond(new: Any, *args: Any, strict: bool = False, **kwargs: Any) -> Any:
    result = new(*args, **kwargs)
    return (
        result[0] if not strict and type(result) in (list, tuple) and len(result) == 1 else result
    )


def _while_loop(new: Any, *args: Any, return_same_structure: bool = False, **kwargs: Any) -> Any:
    result = new(*args, **kwargs)
    return result[0] if not return_same_structure and len(nest.flatten(result)) == 1 else result


def _in_top_k(new: Any, predictions: Operand, targets: Operand, k: Any, name: Any = None) -> Any:
    return new(targets, predictions, k, name)


def _convolution(
    new: Any,
    input: Operand,
    filters: Operand,
    padding: str,
    strides: Any = None,
    dilations: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Any:
    return new(input, filters, strides, padding, data_format, dilations, name)


def _pool(
    new: Any,
    input: Operand,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilations: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
) -> Any:
    return new(input, window_shape, pooling_type, strides, padding, data_format, dilations, name)


def _ctc_loss(
    new: Any,
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Any:
    flags = preprocess_collapse_repeated, ctc_merge_repeated, ignore_longer_outputs_than_inputs
    return sparse_ctc_loss(
        labels, logits if inputs is None else inputs, sequence_length, *flags, time_major
    )


def _beam_search(
    new: Any,
    inputs: Operand,
    sequence_length: Operand,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> Any:
    paths, scores = new(inputs, sequence_length, beam_width, top_paths)
    return [_without_repeats(path) if merge_repeated else path for path in paths], scores


def _without_repeats(path: Any) -> Any:
    (rows, columns), labels = unstack(path.indices, axis=1), path.values
    kept = (columns == 0) | (labels != roll(labels, 1, 0))
    rows, labels = rows[kept], labels[kept]
    columns = range_(size(rows), dtype="int64") - searchsorted(rows, rows, out_type="int64")
    width = reduce_max(concat([columns + 1, [0]], 0))
    return type(path)(stack([rows, columns], 1), labels, stack([path.dense_shape[0], width]))


def _initializer(new: Any, first: Operand, second: Operand, seed: Any, dtype: Any) -> Any:
    """TensorFlow 1's takes the default dtype when it is made."""

    def call(self: Any, shape: Any, dtype: Any = dtype, **kwargs: Any) -> Any:
        return new.__call__(self, shape, dtype, **kwargs)

    return type(new.__name__, (new,), {"__call__": call})(first, second, seed)


_MEANINGS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "where": _where,
    "nn.dropout": _dropout,
    "nn.softmax_cross_entropy_with_logits": _cross_entropy,
    "math.in_top_k": _in_top_k,
    "nn.in_top_k": _in_top_k,
    "nn.convolution": _convolution,
    "nn.pool": _pool,
    "nn.ctc_loss": _ctc_loss,
    "nn.ctc_beam_search_decoder": _beam_search,
    "random.poisson": lambda new, lam, shape, *args, **kwargs: new(shape, lam, *args, **kwargs),
    "gradients": lambda new, *args, colocate_gradients_with_ops=False, **kwargs: new(
        *args, **kwargs
    ),
    "random_normal_initializer": lambda new, mean=0.0, stddev=1.0, seed=None, dtype="float32": (
        _initializer(new, mean, stddev, seed, dtype)
    ),
    "random_uniform_initializer": lambda new, minval=0.0, maxval=None, seed=None, dtype="float32": (
        _initializer(new, minval, 1.0 if maxval is None else maxval, seed, dtype)
    ),
}


def positional(path: str) -> int | None:
    """How many arguments may go by position, if not all."""
    return _POSITIONAL.get(path, _POSITIONAL.get(path.rpartition(".")[2]))


class _Namespace(ModuleType):
    """A namespace of tfmini, seen from tf.compat.v1."""

    def __init__(self, path: str, new: ModuleType) -> None:
        super().__init__(f"tfmini.compat.v1.{path}", new.__doc__)
        self._path, self._new = path, new

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}"
        return _DROPPED.get(path) or adapted(path, getattr(self._new, name))

    def __dir__(self) -> list[str]:
        return dir(self._new)


def adapted(path: str, new: Any) -> Any:
    """TensorFlow 1's `tf.<path>`, given TensorFlow 2's."""
    if path in _LACKING:
        raise AttributeError(f"tfmini has no tf.compat.v1.{path}, {_LACKING[path]}.")
    if isinstance(new, ModuleType):
        return new if path in ("compat", "keras") else _Namespace(path, new)
    if path in _MEANINGS or inspect.isfunction(new):
        return _function(path, new)
    return new


@functools.cache
def _function(path: str, new: Any) -> Callable[..., Any]:
    most, known = positional(path), inspect.signature(new).parameters
    renamed = {old: name for old, name in RENAMED.items() if name in known and old not in known}
    call = functools.partial(_MEANINGS[path], new) if path in _MEANINGS else new

    @functools.wraps(new, updated=())
    def old(*args: Any, **kwargs: Any) -> Any:
        if most is not None and len(args) > most:
            raise ArgumentError(
                f"compat.v1.{path}: got {len(args)} arguments by position, but only the first "
                f"{most} have the same places in TensorFlow 1 and 2. Pass the others by keyword."
            )
        for name in renamed.keys() & kwargs.keys():
            if (value := kwargs.pop(name)) is not None:
                if kwargs.get(renamed[name]) is not None:
                    raise ArgumentError(f"{path}: pass `{name}` or `{renamed[name]}`, not both.")
                kwargs[renamed[name]] = value
        return named(call(*args, **kwargs), kwargs.get("name"))

    return old
