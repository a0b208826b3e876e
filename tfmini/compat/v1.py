"""TensorFlow 1's names, and all of tfmini's: `import tfmini.compat.v1 as tf`."""

import typing as _typing

import tfmini as _root
from tfmini import _missing
from tfmini._core.shapes import Dimension
from tfmini._graph.v1.graph import (
    assign,
    assign_add,
    assign_sub,
    disable_eager_execution,
    get_default_graph,
    global_variables_initializer,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
)
from tfmini._graph.v1.meanings import adapted as _adapted
from tfmini._graph.v1.session import Session

reverse_v2 = _adapted("reverse_v2", _root.reverse)


def sparse_placeholder(dtype: object, shape: object = None, name: str | None = None) -> object:
    """A SparseTensor whose three tensors are placeholders.

    >>> with tf.Graph().as_default():
    ...     tf.compat.v1.sparse_placeholder(tf.float32, [None, 3]).shape
    TensorShape([None, 3])
    """
    static = _root.TensorShape(shape)
    parts = {"indices": ("int64", [None, static.rank]), "values": (dtype, [None])}
    parts["shape"] = ("int64", [static.rank])
    made = _root.SparseTensor(*[placeholder(*v, name and f"{name}/{k}") for k, v in parts.items()])
    made.set_shape(static)
    return made


def sparse_concat(axis: int, sp_inputs: object, name: str | None = None) -> object:
    """tf.sparse.concat, under its old name.

    >>> tf.compat.v1.sparse_concat(0, [tf.sparse.from_dense([1])] * 2).shape
    TensorShape([2])
    """
    return _root.sparse.concat(axis, sp_inputs, name=name)


if _typing.TYPE_CHECKING:
    from tensorboard.compat.proto.summary_pb2 import SummaryMetadata

_find, _own = _missing.namespace(__name__)


def __dir__() -> list[str]:
    return sorted({*_own(), *(name for name in dir(_root) if hasattr(_root.compat.v1, name))})


def __getattr__(name: str) -> object:
    return _adapted(name, getattr(_root, name)) if name in dir(_root) else _find(name)
