"""Graphs in files: for TensorBoard's graph view, or alone."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tfmini._checkpoint.writer import writing
from tfmini._core.context import context
from tfmini._core.errors import ArgumentError, brief
from tfmini._graph import concrete
from tfmini._io.files import accessing
from tfmini._io.messages import message
from tfmini._tensorboard import events
from tfmini._tensorboard import profiler as _profiler

_profiles: list[str] = []  # the folder of the one that trace_on began


def _proto(graph: object, op: str) -> Any:
    proto = graph.as_graph_def(add_shapes=True) if hasattr(graph, "as_graph_def") else graph
    if not hasattr(proto, "SerializeToString"):
        raise ArgumentError(f"{op}: got {brief(graph)}, but needs a graph or a GraphDef.")
    return proto


def write_graph(graph_or_graph_def: object, logdir: str, name: str, as_text: bool = True) -> str:
    """Write a GraphDef, as text or as bytes, and give the file's path.

    >>> tf.io.write_graph(tf.Graph(), "graphs", "empty.pbtxt")
    'graphs/empty.pbtxt'
    """
    proto, path = _proto(graph_or_graph_def, "write_graph"), os.path.join(logdir, name)
    with accessing(path, "write_graph"), writing(os.path.dirname(path)) as writer:
        writer._put_bytes(str(proto).encode() if as_text else proto.SerializeToString(), path)
    return path


def graph(graph_data: object) -> bool:
    """Write a graph or a GraphDef for TensorBoard, and say whether there was a writer.

    >>> with tf.summary.create_file_writer("logs").as_default():
    ...     tf.summary.graph(tf.function(tf.sin).get_concrete_function(1.0).graph)
    True
    """
    proto, writer = _proto(graph_data, "summary.graph"), context.writer
    if writer is not None:
        writer._check()
        writer._append(graph_def=proto.SerializeToString())
    return writer is not None


def trace_on(
    graph: bool = True, profiler: bool = False, profiler_outdir: str | None = None
) -> None:
    """Collect the graphs of the tf.functions that are traced from now on, for trace_export."""
    if concrete.recorded is None and not _profiles:
        concrete.recorded = [] if graph else None
        if profiler and profiler_outdir is not None:
            _profiler.start(profiler_outdir)
            _profiles.append(profiler_outdir)


def trace_off() -> None:
    """Stop collecting, and drop the graphs."""
    concrete.recorded = None
    if _profiles:
        _profiles.clear()
        _profiler.stop()


def trace_export(name: str, step: object = None, profiler_outdir: str | None = None) -> None:
    """Write the graphs that were collected since trace_on, and stop collecting."""
    if (graphs := concrete.recorded) is None and not _profiles:
        raise ArgumentError("trace_export: call tf.summary.trace_on first.")
    trace_off()
    if graphs is not None:
        listed = [{"pre_optimization_graph": _proto(each, "trace_export")} for each in graphs]
        data = message("config.RunMetadata")(function_graphs=listed).SerializeToString()
        plugin = {"plugin_name": "graph_run_metadata_graph", "content": b"1"}
        metadata = message("summary.SummaryMetadata")(plugin_data=plugin)
        events.write(name, np.array(data, object), step, metadata)
