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
from tfmini._ops.array.create import ones
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import rank, shape, stop_gradient

# How many arguments have the same positions in both versions. Later ones need their keywords.
_BY_COUNT = {
    1: "assert_non_negative assert_positive length shape size",
    2: """
        argmax argmin assert_equal assert_greater assert_greater_equal assert_less
        assert_less_equal assert_rank assert_rank_at_least boolean_mask convert_to_tensor
        depth_to_space embedding_lookup gather_nd parse_example parse_single_example
        space_to_depth to_code transpose
    """,
    3: "cond confusion_matrix decode_raw gather moments ones_like pad zeros_like",
    4: "assert_near conv1d conv2d decode_csv depthwise_conv2d gradients",
    6: "conv2d_transpose",
    7: "while_loop",
}
POSITIONAL = {name: count for count, names in _BY_COUNT.items() for name in names.split()}
RENAMED = {
    **dict.fromkeys(["dim", "dimension", "reduction_indices", "squeeze_dims"], "axis"),
    **dict.fromkeys(["input_tensor", "string_tensor", "tensor", "value"], "input"),
    "filter": "filters",
    "keep_dims": "keepdims",
    "msg": "message",
}
_LACKING = {
    "image.resize": "which puts pixels' corners where tf.image.resize puts their centres",
    "strings.split": "which gives a SparseTensor where tf.strings.split gives a vector",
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
    new: Any, condition: Operand, x: Operand = None, y: Operand = None, name: str | None = None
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


_MEANINGS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "where": _where,
    "nn.dropout": _dropout,
    "nn.softmax_cross_entropy_with_logits": _cross_entropy,
    "random_normal_initializer": lambda new, mean=0.0, stddev=1.0, seed=None: new(
        mean, stddev, seed
    ),
    "random_uniform_initializer": lambda new, minval=0.0, maxval=None, seed=None: new(
        minval, 1.0 if maxval is None else maxval, seed
    ),
}


class _Namespace(ModuleType):
    """A namespace of tfmini, seen from tf.compat.v1."""

    def __init__(self, path: str, new: ModuleType) -> None:
        super().__init__(f"tfmini.compat.v1.{path}", new.__doc__)
        self._path, self._new = path, new

    def __getattr__(self, name: str) -> Any:
        return adapted(f"{self._path}.{name}", getattr(self._new, name))

    def __dir__(self) -> list[str]:
        return dir(self._new)


def adapted(path: str, new: Any) -> Any:
    """TensorFlow 1's `tf.<path>`, given TensorFlow 2's."""
    if path in _LACKING:
        raise AttributeError(f"tfmini has no tf.compat.v1.{path}, {_LACKING[path]}.")
    if isinstance(new, ModuleType):
        return new if path == "compat" else _Namespace(path, new)
    if path in _MEANINGS or inspect.isfunction(new):
        return _function(path, new)
    return new


@functools.cache
def _function(path: str, new: Any) -> Callable[..., Any]:
    most, known = POSITIONAL.get(path.rpartition(".")[2]), inspect.signature(new).parameters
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
