"""Saver, meta graphs, frozen graphs and SavedModels, for a session."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

import tfmini as tf
from tfmini._checkpoint import directory, objects
from tfmini._checkpoint.bundle import plain
from tfmini._checkpoint.writer import writing
from tfmini._core.errors import ArgumentError, DataLossError, UnimplementedError, must_be
from tfmini._core.state import ASSIGN
from tfmini._graph.v1.graph import get_default_graph
from tfmini._graph.v1.session import Session
from tfmini._io.files import accessing, as_path
from tfmini._io.messages import message, tensor_fields
from tfmini._saved_model import graph_defs, loading, version_1
from tfmini._saved_model.export.graphs import meta_graph
from tfmini._saved_model.library import parsing


def _in(sess: Session | None, op: str) -> AbstractContextManager[None]:
    if not (isinstance(sess, Session) or (sess is None and tf.executing_eagerly())):
        raise must_be(op, "sess", sess, "a Session")
    return sess._eagerly() if sess else nullcontext()


class Saver:
    """Saves and restores a session's variables by name, in TensorFlow's files.

    >>> with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    ...     w = tf.Variable(2.0, name="w")
    ...     tf.train.list_variables(tf.compat.v1.train.Saver().save(session, "saved/model"))
    [('w', [])]
    """

    def __init__(
        self,
        var_list: Mapping[str, tf.Variable] | Sequence[tf.Variable] | None = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: None = None,
        builder: None = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if saver_def or builder or defer_build or write_version != 2:
            raise UnimplementedError(
                "Saver: leave out `saver_def`, `builder`, `defer_build` and `write_version`."
            )
        self._graph = get_default_graph()
        given: Any = self._graph.get_collection("variables") if var_list is None else var_list
        is_named = isinstance(given, Mapping)
        pairs = given.items() if is_named else [(v.name.removesuffix(":0"), v) for v in given]
        self._variables = dict(pairs)
        if any(self._variables[key] is not v or not hasattr(v, "assign") for key, v in pairs):
            raise ArgumentError(
                "Saver: `var_list` must hold variables, each with a name of its own."
            )
        if not (self._variables or allow_empty):
            raise ArgumentError("Saver: there are no variables to save. Make it after them.")
        self._reshape, self._most, self._width = reshape, max_to_keep, 8 * pad_step_number
        self._period, self._kept_at = keep_checkpoint_every_n_hours * 3600, time.time()
        self._saved: dict[str, float] = {}  # when, oldest first
        self._meta: tuple[object, bytes] = None, b""

    @property
    def last_checkpoints(self) -> list[str]:
        return list(self._saved)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        self._saved = {path: time.time() for path in checkpoint_paths if directory.exists(path)}

    def save(
        self,
        sess: Session | None,
        save_path: str,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str:
        """Write the variables, the meta graph and the `checkpoint` file, and give the prefix."""
        op, prefix = "Saver.save", as_path(save_path, "Saver.save")
        if global_step is not None:
            step = sess.run(global_step) if sess and tf.is_tensor(global_step) else global_step
            prefix += f"-{int(step):0{self._width}}"
        (folder, name), listed = os.path.split(prefix), latest_filename or directory.LISTING
        if name == listed or os.path.dirname(listed):
            raise ArgumentError(
                f"{op}: {listed!r} is the list of checkpoints. Choose another name."
            )
        with _in(sess, op):
            arrays = objects.snapshot(self._variables)
        with accessing(folder or os.curdir, op), writing(folder) as writer:
            writer.put(name, arrays)
            if write_meta_graph and sess:
                size = len(sess.graph.nodes), [*map(len, sess.graph._collections.values())]
                if self._meta[0] != size:
                    self._meta = size, meta_graph(sess.graph, self._variables).SerializeToString()
                writer._put_bytes(self._meta[1], f"{prefix}.{meta_graph_suffix}")
            if write_state:
                expired = self._note(prefix)
                listing = directory.Listing(folder, name)
                listing.others = [listing.short(os.path.abspath(each)) for each in self._saved]
                state = listing.state()
                writer._put_bytes(text_format.MessageToBytes(state), os.path.join(folder, listed))
                for old in expired:
                    type(writer)(os.path.dirname(old), "").delete(os.path.basename(old))
                    Path(f"{old}.{meta_graph_suffix}").unlink(missing_ok=True)
        return prefix

    def _note(self, prefix: str) -> list[str]:
        """Take a checkpoint into the list, and give those to delete."""
        same = os.path.realpath(prefix)
        self._saved = {p: at for p, at in self._saved.items() if os.path.realpath(p) != same}
        self._saved[prefix], expired = time.time(), []
        for old in list(self._saved)[: -self._most] if self._most else ():
            if self._saved.pop(old) > self._kept_at + self._period:
                self._kept_at += self._period
            else:
                expired.append(old)
        return expired

    def restore(self, sess: Session | None, save_path: str) -> None:
        """Give the variables their saved values: all of them, or on any error none."""
        op = "Saver.restore"
        if save_path is None:
            raise ArgumentError(f"{op}: `save_path` is None, as when no checkpoint was found.")
        with accessing(save_path, op) as prefix, directory.opened(prefix, op) as reader:
            values = [reader.get_tensor(key) for key in self._variables]
        with _in(sess, op):
            pairs = [
                (v, tf.reshape(x, v.shape) if self._reshape else tf.constant(x))
                for v, x in zip(self._variables.values(), values)
            ]
            for variable, value in pairs:
                ASSIGN.infer([value._value], {"variables": (variable._cell,)})
            for variable, value in pairs:
                variable.assign(value)

    def export_meta_graph(self, filename: str | None = None, as_text: bool = False) -> Any:
        """The MetaGraphDef, which is also written to `filename`."""
        meta = meta_graph(self._graph, self._variables)
        if filename:
            tf.io.write_graph(meta, *os.path.split(filename), as_text)
        return meta


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Add a saved graph and its collections to the default graph, and give its Saver."""
    op, meta = "import_meta_graph", message("meta_graph.MetaGraphDef")()
    graph = kwargs.pop("graph", None) or get_default_graph()
    input_map = kwargs.pop("input_map", None)
    if kwargs or graph.building_function:
        raise ArgumentError(f"{op} needs a tf.Graph, and takes none of {list(kwargs)}.")
    if hasattr(meta_graph_or_file, "graph_def"):
        data = meta_graph_or_file.SerializeToString()
    else:
        with accessing(meta_graph_or_file, op) as path:
            data = Path(plain(path, op)).read_bytes()
    try:
        meta.ParseFromString(data)
    except DecodeError:
        try:
            text_format.Parse(data, meta := type(meta)())
        except (text_format.ParseError, ValueError):
            raise DataLossError(
                f"{op}: {meta_graph_or_file} is no meta graph, or is damaged."
            ) from None
    with graph_defs.parsing(op), graph.as_default():
        imported = graph_defs.opened(meta, graph, import_scope or "")
        imported.fill_tables()
        graph_defs.add_all(imported, input_map)
        variables = _saved_variables(imported)
        return Saver(variables, max_to_keep=meta.saver_def.max_to_keep or 5) if variables else None


def _saved_variables(imported: graph_defs.Imported) -> dict[str, Any]:
    """Each key of the checkpoint, with the variable that the graph's restore op gives it to."""
    nodes, found = imported.nodes, {}
    if not (start := imported.meta.saver_def.restore_op_name):
        return {each.variable_name[:-2]: v for v, each in imported.variables("variables")}
    for node in graph_defs.needed(nodes, [start]):
        if node.op == "LookupTableImportV2" or "PartitionedCall" in node.op:
            raise UnimplementedError(
                f"import_meta_graph: tfmini restores only plain variables, not {node.name}."
            )
        if node.op == "AssignVariableOp":
            name, _, index = node.input[1].partition(":")
            for _ in range(3):  # through an Identity and a Reshape
                if nodes[name].op != "RestoreV2":
                    name, _, index = nodes[name].input[0].partition(":")
            keys, parts = (each.numpy() for each in imported.load(nodes[name].input[1:3]))
            if parts[int(index or 0)]:
                raise UnimplementedError("import_meta_graph: tfmini has no partitioned variables.")
            found[keys[int(index or 0)].decode()] = imported.done[node.input[0].split(":")[0]][0]
    return found


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The part of a GraphDef that the nodes with these names need."""
    nodes = {node.name: node for node in graph_def.node}
    if unknown := [name for name in dest_nodes if name not in nodes]:
        raise ArgumentError(f"The graph has no nodes {unknown}. Pass a list of names without ':0'.")
    needed = graph_defs.needed(nodes, dest_nodes)
    return type(graph_def)(node=needed, library=graph_def.library, versions=graph_def.versions)


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: object,
    output_node_names: Sequence[str],
    variable_names_whitelist: Sequence[str] | None = None,
    variable_names_blacklist: Sequence[str] | None = None,
) -> Any:
    """The part of a GraphDef that some nodes need, with the session's values for its variables."""
    frozen, constants = extract_sub_graph(input_graph_def, output_node_names), set()
    for node in frozen.node:
        is_chosen = variable_names_whitelist is None or node.name in variable_names_whitelist
        is_chosen = is_chosen and node.name not in (variable_names_blacklist or ())
        if node.op in graph_defs.VARIABLES and is_chosen:
            dtype = node.attr["dtype"]
            array = np.asarray(sess.run(f"{node.name}:0"), tf.as_dtype(dtype.type).as_numpy_dtype)
            attr = {"dtype": dtype, "value": {"tensor": tensor_fields(array)}}
            node.CopyFrom(type(node)(name=node.name, op="Const", attr=attr))
            constants.add(node.name)
    for node in frozen.node:
        if node.op == "ReadVariableOp" and node.input[0].split(":")[0] in constants:
            attr = {"T": node.attr["dtype"]}
            node.CopyFrom(type(node)(name=node.name, op="Identity", input=node.input, attr=attr))
        elif any(each.split(":")[0] in constants for each in node.input) and node.op != "Identity":
            raise ArgumentError(
                f"convert_variables_to_constants: {node.name}, a {node.op}, needs a variable and "
                "not its value. Freeze a graph that assigns none, or blacklist that variable."
            )
    return frozen


def load(
    sess: Session,
    tags: Sequence[str],
    export_dir: str,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Add a SavedModel's graph to a session's, with its variables, and give its MetaGraphDef.

    It also takes `input_map`, and the `options` of tf.saved_model.load.
    """
    op, input_map = "saved_model.load", saver_kwargs.pop("input_map", None)
    options = tf.saved_model.LoadOptions._of(saver_kwargs.pop("options", None), op)
    if unknown := saver_kwargs.keys() - {"clear_devices"}:
        raise ArgumentError(f"{op}: tfmini takes none of {sorted(unknown)}.")
    with _in(sess, op), accessing(loading._folder(export_dir), op) as folder, parsing(folder):
        meta, scope = loading._meta_graph(folder, tags), import_scope or ""
        imported = graph_defs.opened(meta, sess.graph, scope, folder, options.allow_file_ops)
        version_1.start(imported, folder)
        graph_defs.add_all(imported, input_map)
    return meta
