"""Event files for TensorBoard: writers, when a step is recorded, and the op that writes."""

from __future__ import annotations

import functools
import itertools
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import jax
import numpy as np
from jax.experimental import io_callback

from tfmini._core import dtypes
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH
from tfmini._core.errors import ArgumentError, FailedPreconditionError, OpError, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._graph.control.branches import cond
from tfmini._io.files import accessing
from tfmini._io.messages import message, tensor_fields
from tfmini._io.records import TFRecordWriter
from tfmini._ops.array.cast import cast
from tfmini._ops.array.shapes import ensure_shape

_serials = itertools.count()


class SummaryWriter:
    """Where summaries go. Made by create_file_writer, or by create_noop_writer to drop them.

    >>> with tf.summary.create_file_writer("logs").as_default(step=1):
    ...     bool(tf.summary.scalar("loss", 0.5))
    True
    """

    def __init__(self, records: TFRecordWriter | None = None) -> None:
        self._records, self._lock = records, threading.Lock()
        self._failure: OpError | None = None  # of a write that an executable made
        self._closed = False
        self._append(file_version="brain.Event:2")

    def _append(self, **fields: object) -> None:
        if self._records is not None:
            event = message("event.Event")(wall_time=time.time(), **fields).SerializeToString()
            with self._lock:
                self._records.write(event)
                self._records.flush()

    def _check(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        if self._closed:
            raise _ClosedError(
                "This SummaryWriter is closed. Make another with create_file_writer."
            )

    def set_as_default(self, step: object = None) -> None:
        """Send this thread's summaries here from now on."""
        self._check()
        context.writer, context.step = self, context.step if step is None else step

    @contextmanager
    def as_default(self, step: object = None) -> Iterator[Self]:
        """Send this thread's summaries here for a block."""
        self._check()
        with setting(writer=self, **({} if step is None else {"step": step})):
            yield self
        if not self._closed:
            self.flush()

    def init(self) -> None:
        self._check()

    def flush(self) -> None:
        """Wait until all that was recorded is in the file."""
        if context.graph is None and not self._closed:
            jax.effects_barrier()
            self._check()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._closed = True
            if self._records is not None:
                self._records.close()


class _ClosedError(FailedPreconditionError, RuntimeError):
    """TensorFlow raises RuntimeError."""


def create_file_writer(
    logdir: object,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: object = None,
) -> SummaryWriter:
    """A writer of a new event file in `logdir`. It queues nothing, so no limit is ever reached.

    >>> tf.summary.create_file_writer("logs").close()
    """
    op, suffix = "create_file_writer", ".v2" if filename_suffix is None else filename_suffix
    if experimental_mesh is not None or not isinstance(suffix, str) or os.sep in suffix:
        raise ArgumentError(
            f"{op}: `filename_suffix` must be part of a file's name, and `experimental_mesh` None."
        )
    message("event.Event")  # which may be missing, and must then leave no file
    with accessing(logdir, op) as directory:
        os.makedirs(directory, exist_ok=True)
    unique = f"{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serials)}"
    path = os.path.join(directory, f"events.out.tfevents.{unique}{suffix}")
    return SummaryWriter(TFRecordWriter(path))


def create_noop_writer() -> SummaryWriter:
    """A writer that drops everything.

    >>> with tf.summary.create_noop_writer().as_default():
    ...     bool(tf.summary.scalar("loss", 0.5, step=1))
    False
    """
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Wait until all that was recorded is in the file of a writer, or of the default one.

    >>> tf.summary.flush(tf.summary.create_noop_writer())
    """
    writer = context.writer if writer is None else writer
    if not isinstance(writer, SummaryWriter | None):
        raise must_be("flush", "writer", writer, "a SummaryWriter")
    if writer is not None:
        writer.flush()


def record_if(condition: object) -> Any:
    """Record in a block only if a bool, a boolean tensor or a function that gives one is true.

    >>> with tf.summary.create_file_writer("logs").as_default(1), tf.summary.record_if(False):
    ...     bool(tf.summary.scalar("loss", 0.5))
    False
    """
    return setting(records=condition)


def should_record_summaries() -> Tensor:
    """Whether a summary would be written here. Of several replicas, the first writes.

    >>> bool(tf.summary.should_record_summaries())
    False
    """
    return as_tensor(_records())


def _records() -> bool | Tensor:
    writer, condition = context.writer, context.records
    if writer is None or writer._records is None:
        return False
    condition = condition() if callable(condition) else condition
    if context.replica is not None:
        condition = (context.replica.replica_id_in_sync_group == 0) & condition
    if converts_to_tensor(condition) and context.graph is not None:
        return cast(condition, dtypes.bool)
    return bool(condition)


def set_step(step: object) -> None:
    """Set the step of this thread's summaries that name none. A variable is read each time.

    >>> tf.summary.experimental.set_step(None)
    """
    context.step = step


def get_step() -> Any:
    """The step that set_step or a writer's as_default gave, or None.

    >>> tf.summary.experimental.get_step()
    """
    return context.step


@contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: object = None
) -> Iterator[tuple[str, str]]:
    """Give the tag of a summary, which is its name within the name scope, and open a scope for it.

    >>> with tf.name_scope("train"), tf.summary.experimental.summary_scope("a b") as (tag, scope):
    ...     tag, scope
    ('train/a b', 'train/ab/')
    """
    name = name or default_name
    if not isinstance(name, str):
        raise must_be("summary", "name", name, "a Python string")
    plain = re.sub(r"[^-/\w.]", "", name) or default_name
    tag, scope = context.scope + name, f"{context.scope}{plain}/"
    with setting(scope=scope):
        yield tag, scope


def _emit(
    step: Array, *arrays: Array, writer: SummaryWriter, tag: str, metadata: bytes, encode: Any
) -> None:
    described = message("summary.SummaryMetadata").FromString(metadata)
    value = {"tag": tag, "metadata": described, "tensor": tensor_fields(encode(*arrays))}
    writer._append(step=int(step), summary={"value": [value]})


def _emit_now(*arrays: Array, **attrs: Any) -> None:
    jax.effects_barrier()  # after all that executables have yet to write
    _emit(*arrays, **attrs)


def _emit_later(likes: list[Any], attrs: dict[str, Any], *data: Array) -> None:
    arrays = [np.asarray(d).view(x.dtype).reshape(x.shape) for d, x in zip(data, likes)]
    try:
        _emit(*arrays, **attrs)
    except OpError as error:  # the call that it belongs to may have returned
        attrs["writer"]._failure = error


def _write_kernel(xp: Namespace, *arrays: Array, **attrs: object) -> list[Array]:
    if xp is np:
        if context.postponed is None:
            _emit_now(*arrays, **attrs)
        else:
            context.postponed.append(functools.partial(_emit_now, *arrays, **attrs))
        return []
    # From inside the executable, so that a step that is not recorded never leaves it. The data goes
    # as bytes, since the thread that takes it has no 64-bit types.
    likes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays]
    data = [x.ravel().view(np.uint8) for x in arrays]
    io_callback(functools.partial(_emit_later, likes, attrs), None, *data, ordered=True)
    return []


def _write_run(values: list[Any], attrs: dict[str, Any]) -> list[Any]:
    return _write_kernel(np, *[value.numpy() for value in values], **attrs)


WRITE = Op(
    "summary", {"*data": EACH}, lambda *_, **__: [], _write_kernel, effect=True, run=_write_run
)


def record(
    tag: str,
    operands: Callable[[], list[Tensor]],
    encode: Callable[..., np.ndarray],
    step: object,
    metadata: Callable[[], bytes],
) -> Tensor:
    """Write `encode(*operands())`, if this step is recorded, and say whether it is."""
    writer, condition = context.writer, _records()
    if writer is None or condition is False:
        return as_tensor(False)
    writer._check()
    step = context.step if step is None else step
    if step is None:
        raise ArgumentError(
            f"summary: {tag!r} has no step. Pass `step`, or call tf.summary.experimental.set_step."
        )

    def write() -> None:
        number = cast(as_tensor(step, op="summary", argument="step"), dtypes.int64)
        attrs = {"writer": writer, "tag": tag, "metadata": metadata(), "encode": encode}
        WRITE(ensure_shape(number, []), *operands(), **attrs)

    with setting(tapes=()):
        if condition is True:
            write()
        else:
            cond(condition, write, lambda: None)
    return as_tensor(condition)


def write(
    tag: str, tensor: Operand, step: object = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Write any tensor, or what a function gives, with a SummaryMetadata or the bytes of one.

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     bool(tf.summary.write("sizes", [2, 3], step=0))
    True
    """

    def operands() -> list[Tensor]:
        return [as_tensor(tensor() if callable(tensor) else tensor, op="write", argument="tensor")]

    def described() -> bytes:
        return metadata.SerializeToString() if hasattr(metadata, "plugin_data") else metadata or b""

    if not isinstance(tag, str | bytes):
        raise must_be("write", "tag", tag, "a Python string")
    return record(os.fsdecode(tag), operands, np.asarray, step, described)
