"""What Keras, Sonnet and TensorBoard take from `tf.__internal__` and `tensorflow.python`."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import ml_dtypes

from tfmini._compat import private_ops
from tfmini._core import trackable
from tfmini._core.composite import Composite
from tfmini._core.context import context, executing_eagerly, init_scope
from tfmini._core.devices import Device
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import UnimplementedError
from tfmini._core.spec import is_tensor
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._engine import settings
from tfmini._graph import graph as tracing
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.control.branches import cond
from tfmini._graph.function import Function
from tfmini._graph.v1 import graph as v1
from tfmini._io.records import tf_record_iterator
from tfmini._ops.array.create import get_static_value

_root: Any = sys.modules["tfmini"]


class FuncGraph(v1.Graph):
    """Where Keras calls a layer on placeholders, to learn its results' shapes. It never runs."""

    add, made, assigned = tracing.Graph.add, tracing.Graph.made, tracing.Graph.assigned

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.parent = name, context.graph

    def as_default(self) -> Any:
        return self.tracing()


class _IsEager(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and isinstance(instance._value, Concrete)


class EagerTensor(metaclass=_IsEager):
    """For `isinstance`: a tensor that has its data."""


def smart_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """tf.cond, tracing only one branch if the predicate is known."""
    known = get_static_value(pred) if is_tensor(pred) else pred
    if known is None:
        return cond(pred, true_fn, false_fn, name)
    return true_fn() if known else false_fn()


class _EagerContext:
    executing_eagerly = staticmethod(executing_eagerly)

    @property
    def device_spec(self) -> SimpleNamespace:
        device = context.device
        return SimpleNamespace(device_type=device.type if isinstance(device, Device) else None)

    def clear_kernel_cache(self) -> None:
        """Executables are shared by all models, and the cache bounds itself."""


def _lacking(name: str, way_out: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnimplementedError(f"tfmini has no {name}. {way_out}")

    return refuse


_INTERNAL = SimpleNamespace(
    CompositeTensor=Composite,
    EagerTensor=EagerTensor,
    FuncGraph=FuncGraph,
    distribute=SimpleNamespace(
        # Replicas run as one program, so each updates its own copies.
        interim=SimpleNamespace(maybe_merge_call=lambda fn, *args, **kwargs: fn(*args, **kwargs)),
        strategy_supports_no_merge_call=lambda: True,
    ),
    eager_context=SimpleNamespace(eager_mode=init_scope),
    smart_cond=SimpleNamespace(smart_cond=smart_cond),
    tf2=SimpleNamespace(enabled=lambda: True),
    tracking=SimpleNamespace(
        AutoTrackable=trackable.AutoTrackable,
        Trackable=trackable.Trackable,
        no_automatic_dependency_tracking=trackable.no_automatic_dependency_tracking,
    ),
    types=SimpleNamespace(Tensor=type("Tensor", (), {})),  # a mark on Keras's variables
)

_SHARDING = "Use a tf.distribute strategy, or keras.distribution on Keras's JAX backend."
_MODULES: dict[str, dict[str, Any]] = {
    "compiler.tf2xla.python.xla": {"dynamic_update_slice": private_ops.dynamic_update_slice},
    "python.data.experimental.ops.distribute": {
        "compute_batch_size": _lacking("sharding of datasets by keras.distribution", _SHARDING)
    },
    # Errors are raised by the call that causes them, so there is nothing to wait for.
    "python.eager.context": {"async_wait": lambda: None, "context": _EagerContext},
    "python.framework.config": {
        "is_op_determinism_enabled": lambda: settings.settings.deterministic,
        "enable_op_determinism": settings.enable_op_determinism,
        "disable_op_determinism": lambda: settings._change("deterministic", False),
    },
    "python.lib.io.tf_record": {"tf_record_iterator": tf_record_iterator},
    "python.ops.linalg.sparse.sparse_csr_matrix_ops": {
        "sparse_tensor_to_csr_sparse_matrix": private_ops.Entries,
        "sparse_matrix_sparse_mat_mul": private_ops.sparse_product,
        "csr_sparse_matrix_to_sparse_tensor": lambda entries, dtype: entries,
    },
    "python.ops.math_ops": {"is_nan": _root.math.is_nan},
    # tfmini has no such warnings. Without this, TensorBoard's loader fails on its second file.
    "python.util.deprecation": {"silence": contextlib.nullcontext},
    # Keras registers these as nests. tfmini leaves an attribute's list or dict as it is.
    "python.trackable.data_structures": {
        "ListWrapper": type("ListWrapper", (list,), {}),
        "_DictWrapper": type("_DictWrapper", (dict,), {}),
    },
}


_PROTOS = ("core.util.event_pb2", "core.framework.summary_pb2")  # TensorBoard has the same


def _made(name: str, members: dict[str, Any], way_out: str) -> ModuleType:
    def lacking(member: str) -> NoReturn:
        raise AttributeError(f"tfmini has no {name}.{member}. {way_out}")

    made = ModuleType(name)
    vars(made).update(members, __getattr__=lacking)
    return made


def module(name: str) -> ModuleType:
    """One of TensorFlow's private modules, or a package above one."""
    path, way_out = name.removeprefix("tensorflow."), "Use TensorFlow's public names."
    if path in _PROTOS:
        return importlib.import_module(f"tensorboard.compat.proto.{path.rpartition('.')[2]}")
    if not any(f"{known}.".startswith(f"{path}.") for known in (*_MODULES, *_PROTOS)):
        raise ModuleNotFoundError(f"No module named {name!r} in tfmini. {way_out}", name=name)
    return _made(name, _MODULES.get(path, {}), way_out)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    from keras.src.ops import where

    if not condlist or len(condlist) != len(choicelist):
        raise ValueError(
            f"select: there are {len(condlist)} conditions and {len(choicelist)} choices. Pass at "
            "least one condition, and a choice for each."
        )
    for condition, choice in reversed([*zip(condlist, choicelist)]):
        default = where(condition, choice, default)
    return default


def _traces(function: Function) -> list[ConcreteFunction]:
    if function.input_signature is not None:
        return [function.get_concrete_function()]
    return list(function._traces)


def install() -> None:
    """Add the names that Keras reads from `tf` itself, and from its functions."""
    _root.__internal__ = _INTERNAL
    Function._list_all_concrete_functions = _traces  # type: ignore[attr-defined]
    numpy = {"select": _select, "finfo": lambda dtype: ml_dtypes.finfo(as_dtype(dtype).numpy)}
    vars(_root.experimental).update(
        dtensor=_made("tf.experimental.dtensor", {}, _SHARDING),
        numpy=_made("tf.experimental.numpy", numpy, "Use keras.ops, or tf's own ops."),
    )
