"""The few functions of Keras that tfmini replaces."""

from __future__ import annotations

import contextvars
import functools
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.utils import dataset_utils, tf_utils

from tfmini._compat.keras.patching import replace, wrap
from tfmini._core.context import context
from tfmini._core.errors import skip_in_sources
from tfmini._core.spec import is_tensor
from tfmini._core.tensor import Tensor
from tfmini._data.dataset import Dataset
from tfmini._graph.cures import add_cure
from tfmini._ops.array.gather import gather
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._training.distribution.inputs import DistributedDataset


def adapt(serving: bool) -> None:
    """`serving` says that tfmini is the backend, and not only a source of data."""
    # Keras knows these by the names of their modules.
    root = sys.modules["tfmini"]
    replace(data_adapter_utils, "is_tensorflow_tensor", is_tensor)
    replace(data_adapter_utils, "is_tensorflow_ragged", lambda x: isinstance(x, root.RaggedTensor))
    replace(data_adapter_utils, "is_tensorflow_sparse", lambda x: isinstance(x, root.SparseTensor))
    replace(tf_utils, "is_ragged_tensor", data_adapter_utils.is_tensorflow_ragged)
    replace(data_adapters, "is_tf_dataset", lambda x: isinstance(x, Dataset | DistributedDataset))
    replace(dataset_utils, "is_tf_dataset", lambda x: isinstance(x, Dataset))
    if not serving:
        return

    from keras.src.backend.tensorflow import optimizer, rnn
    from keras.src.backend.tensorflow.ops import nn, numpy
    from keras.src.callbacks import TensorBoard
    from keras.src.layers import Lambda, Layer
    from keras.src.metrics import Metric
    from keras.src.optimizers import LossScaleOptimizer

    from tfmini._compat.keras import steps, version_1  # noqa: F401

    folder = os.path.dirname(sys.modules["keras.src"].__file__ or "")
    skip_in_sources(*(os.path.join(folder, name) for name in ("backend", "ops", "tree", "utils")))
    wrap(nn, "_get_logits", _seeing_ops)
    # cuDNN's fused RNNs are TensorFlow's; XLA runs the loop.
    replace(rnn, "_is_gpu_available", lambda: False)
    wrap(Layer, "_maybe_build", _with_cures())
    wrap(Lambda, "compute_output_shape", _with_cause())
    wrap(Metric, "__reduce__", _with_state)
    replace(TensorBoard, "_start_trace", _start_profile)
    replace(TensorBoard, "_stop_trace", _stop_profile)
    wrap(optimizer.TFOptimizer, "_distributed_tf_update_step", _marked())
    wrap(numpy, "divide", _by_rows)
    wrap(LossScaleOptimizer, "_common_apply", lambda apply: _on_sums(apply, lambda _: True))
    wrap(optimizer.TFOptimizer, "_backend_apply_gradients", steps.traced)
    accumulates = operator.attrgetter("gradient_accumulation_steps")
    wrap(optimizer.TFOptimizer, "_backend_apply_gradients", lambda f: _on_sums(f, accumulates))


@contextmanager
def _with_cures() -> Iterator[None]:
    """A layer is built from a static shape, and often outside any graph."""
    try:
        yield
    except Exception as error:
        add_cure(error)
        raise


@contextmanager
def _with_cause() -> Iterator[None]:
    """Keras hides what a Lambda's function raised, and asks for an `output_shape` instead."""
    try:
        yield
    except NotImplementedError as error:
        if "tf.shape" in str(error.__context__):
            error.args = (f"{error}\n\nIts function raised: {error.__context__}",)
        raise


def _with_state(reduce: Callable[[Any], object]) -> Callable[[Any], object]:
    """Keras would pickle a metric's settings alone, and lose what it has counted."""
    return lambda metric: (_metric, (reduce(metric), [v.numpy() for v in metric.variables]))


def _metric(recipe: tuple[Callable[..., Any], tuple[object, ...]], state: list[object]) -> object:
    metric = recipe[0](*recipe[1])
    if len(metric.variables) == len(state):  # or else it makes them at its first update
        for variable, value in zip(metric.variables, state):
            variable.assign(value)
    return metric


def _seeing_ops(get_logits: Callable[..., object]) -> Callable[..., Any]:
    """A traced cross-entropy of tf.nn.softmax or tf.sigmoid goes back to the logits.

    Keras reads that from `tensor.op`, and would otherwise clip, which ends the gradient.
    """

    def find(output: Any, from_logits: bool, op_type: str, fn_name: str) -> Any:
        node = getattr(output._value, "node", None) if isinstance(output, Tensor) else None
        if node is not None and node.op.id == op_type.lower() and node.operands[0].node:
            last = (-1,), (output.shape.rank and output.shape.rank - 1,)
            if node.attrs.get("axis", (-1,)) in last and not hasattr(output, "_keras_logits"):
                output = Tensor(output._value)
                output._keras_logits = Tensor(node.operands[0])
        return get_logits(output, from_logits, op_type, fn_name)

    return find


def _start_profile(callback: Any) -> None:
    """Keras would record TensorFlow's graph as well."""
    callback._start_profiler(logdir=callback._train_dir)
    callback._is_tracing = True


def _stop_profile(callback: Any, batch: int | None = None) -> None:
    callback._stop_profiler()
    callback._is_tracing = False


def _on_sums(apply: Callable[..., None], branches: Callable[[Any], object]) -> Callable[..., None]:
    """Sum the replicas' gradients before a step that branches, where Keras would do it inside.

    So all replicas take one branch and keep equal accumulators, and the step stays one program.
    """

    @functools.wraps(apply)
    def summed(self: object, grads: Sequence[object], trainable_variables: object = None) -> None:
        if context.replica is None or not branches(self):
            return apply(self, grads, trainable_variables)

        def step(totals: list[Any]) -> None:
            found = iter(totals)
            apply(self, [g if g is None else next(found) for g in grads], trainable_variables)

        return context.replica._with_sums(step, [g for g in grads if g is not None])

    return summed


_in_step = contextvars.ContextVar("in_step", default=False)


@contextmanager
def _marked() -> Iterator[None]:
    token = _in_step.set(True)
    try:
        yield
    finally:
        _in_step.reset(token)


def _by_rows(divide: Callable[[object, object], Tensor]) -> Callable[[object, object], object]:
    """An optimizer's step on a few rows of a table reads only those.

    Keras would search the whole divisor for zeros, to write NaN in rows that had no gradient.
    """

    @functools.wraps(divide)
    def quotient(x1: object, x2: object) -> object:
        if _in_step.get() and isinstance(x1, IndexedSlices) and isinstance(x2, Tensor) and x2.ndim:
            values = divide(x1.values, gather(x2, x1.indices))
            return IndexedSlices(values, x1.indices, x1.dense_shape)
        return divide(x1, x2)

    return quotient
