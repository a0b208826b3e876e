"""The small parts of `tf.__internal__`, and classes under the names that libraries know."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import ParamSpec, TypeVar

from absl import logging as absl_logging

from tfmini._checkpoint.directory import Listing
from tfmini._checkpoint.writer import writing
from tfmini._compat.python.framework.ops import EagerTensor, FuncGraph, SymbolicTensor
from tfmini._compat.v1.scopes import with_variable_store
from tfmini._core.composite import Composite as CompositeTensor
from tfmini._core.context import context
from tfmini._core.context import get_current_name_scope as get_name_scope
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Operand, Reference
from tfmini._data.dataset import Dataset as DatasetV2
from tfmini._data.elements import NoneTensorSpec
from tfmini._data.iterators import Iterator as OwnedIterator
from tfmini._graph import autograph
from tfmini._io.files import accessing
from tfmini._io.records import tf_record_iterator
from tfmini._ops.array.cast import cast
from tfmini._ops.lookup.tables import Table as LookupInterface
from tfmini._ops.variables import Variable
from tfmini._saved_model.loading import _Resource as RestoredResource
from tfmini._training.distribution.collectives import variable_sync_on_read_context

P = ParamSpec("P")
T = TypeVar("T")
TYPES = SimpleNamespace(Tensor=type("Tensor", (), {}))  # a mark on Keras's variables


def enabled() -> bool:
    """Whether this is TensorFlow 2."""
    return True


def control_status_ctx() -> None:
    """AutoGraph keeps no status: whatever is traced through `tf_convert` is converted."""


def tf_convert(f: Callable[P, T], ctx: None = None, *_: bool, **__: bool) -> Callable[P, T]:
    @functools.wraps(f)
    def converting(*args: P.args, **kwargs: P.kwargs) -> T:
        return (f if context.graph is None else autograph.converted(f))(*args, **kwargs)

    return converting


def get_enclosing_xla_context() -> None:
    """No part of a graph is set apart for XLA."""


def strategy_supports_no_merge_call() -> bool:
    return True


def maybe_merge_call(fn: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Replicas run as one program, so each updates its own copies."""
    return fn(*args, **kwargs)


def is_mixed_precision_graph_rewrite_enabled() -> bool:
    return False


def _unneeded(*args: object, **kwargs: object) -> None:
    """Keras 2 tells this to parts of TensorFlow that tfmini lacks: Estimator, and its own Keras."""


register_call_context_function = register_clear_session_function = _unneeded
register_get_session_function = register_load_model_function = _unneeded
register_loss_scale_wrapper = set_using_mixed_precision_policy = _unneeded
load_context = contextlib.nullcontext  # its options say on which host to read


def assign_moving_average(
    variable: Variable, value: Operand, decay: float, zero_debias: bool = True, name: object = None
) -> Variable:
    if zero_debias:
        raise UnimplementedError("assign_moving_average: tfmini needs zero_debias=False.")
    return variable.assign_sub((variable - value) * cast(1.0 - decay, variable.dtype))


def update_checkpoint_state(
    save_dir: str,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] = (),
    save_relative_paths: bool = False,
) -> None:
    """Make a checkpoint its directory's latest. Those that a manager lists stay listed."""
    with accessing(save_dir or os.curdir, "save_weights") as folder, writing(folder) as writer:
        listing = Listing.read(folder, "save_weights")
        paths = map(os.path.abspath, (model_checkpoint_path, *all_model_checkpoint_paths))
        listing.latest, *listing.others = map(listing.short, paths)
        writer.put_listing(listing)
