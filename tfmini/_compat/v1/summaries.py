"""TensorFlow 1's summaries: tensors that hold serialised messages, and their writer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import tfmini as tf
from tfmini._compat.v1.scopes import name_scope
from tfmini._compat.v1.variables import add_to_collections, get_collection
from tfmini._core.tensor import Operand, Tensor
from tfmini._io.messages import message
from tfmini._io.records import tf_record_iterator
from tfmini._tensorboard.graphs import _proto
from tfmini._tensorboard.protos import PROTO
from tfmini._tensorboard.summaries import _operand

Keys: TypeAlias = Sequence[str] | None


def _summary(kind: str, name: str, collections: Keys, family: str | None, *data: Operand) -> Tensor:
    name, before = re.sub(r"[^-/\w.]", "_", name).lstrip("/"), f"{family}/" if family else ""
    with name_scope(before + name) as scope:
        made = tf.identity(PROTO(before + scope[:-1], *data, kind=kind), scope)
    if not tf.executing_eagerly():
        add_to_collections(["summaries"] if collections is None else collections, made)
    return made


def scalar(
    name: str, tensor: Operand, collections: Keys = None, family: str | None = None
) -> Tensor:
    """A Summary of one number."""
    return _summary("Scalar", name, collections, family, tf.reshape(tensor, []))


def histogram(
    name: str, values: Operand, collections: Keys = None, family: str | None = None
) -> Tensor:
    """A Summary of how values are spread."""
    return _summary("Histogram", name, collections, family, tf.convert_to_tensor(values))


def image(
    name: str,
    tensor: Operand,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """A Summary of the first of some images. Floats are scaled to fill the range."""
    images = _operand("image", tensor, None, 4, "tensor")
    return _summary("Image", name, collections, family, images, max_outputs)


def text(name: str, tensor: Operand, collections: Keys = None) -> Tensor:
    """A Summary of strings."""
    strings = _operand("text", tensor, tf.string, None, "tensor")
    return _summary("Text", name, collections, None, strings)


def merge(inputs: Sequence[Operand], collections: Keys = None, name: str | None = None) -> Tensor:
    """One Summary with the values of several."""
    with name_scope(name, "Merge"):
        made = tf.identity(PROTO(*tf.nest.flatten(inputs), kind="Merge"), "MergeSummary")
    add_to_collections(collections or (), made)
    return made


def merge_all(
    key: str = "summaries", scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """`merge` of the summaries that were collected, or None if there are none."""
    return merge(found, name=name) if (found := get_collection(key, scope)) else None


class FileWriter(AbstractContextManager["FileWriter"]):
    """Writes summaries and graphs to a new event file, each at once."""

    def __init__(
        self,
        logdir: str,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: object = None,
    ) -> None:
        self._logdir, self._suffix = logdir, filename_suffix or ""
        self._writer = tf.summary.create_file_writer(logdir, filename_suffix=self._suffix)
        if (graph or graph_def) is not None:
            self.add_graph(graph or graph_def)

    def _add(self, step: int | None, **fields: object) -> None:
        if self._writer._closed:
            self.reopen()
        self._writer._append(step=int(step or 0), **fields)

    def add_summary(self, summary: Any, global_step: int | None = None) -> None:
        data = summary if isinstance(summary, bytes) else summary.SerializeToString()
        self._add(global_step, summary=message("summary.Summary").FromString(data))

    def add_graph(self, graph: Any, global_step: int | None = None, graph_def: Any = None) -> None:
        proto = _proto(graph or graph_def, "add_graph")
        self._add(global_step, graph_def=proto.SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: int | None = None) -> None:
        tagged = {"tag": tag, "run_metadata": run_metadata.SerializeToString()}
        self._add(global_step, tagged_run_metadata=tagged)

    def get_logdir(self) -> str:
        return self._logdir

    def flush(self) -> None:
        """Nothing waits to be written."""

    def close(self) -> None:
        self._writer.close()

    def reopen(self) -> None:
        self.close()
        self._writer = tf.summary.create_file_writer(self._logdir, filename_suffix=self._suffix)

    def __exit__(self, *_: object) -> None:
        self.close()


def summary_iterator(path: str) -> Iterator[Any]:
    """The Events of an event file."""
    return map(message("event.Event").FromString, tf_record_iterator(path))
