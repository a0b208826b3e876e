"""A whole graph as a GraphDef or a MetaGraphDef, in which each operation keeps its name."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from tfmini._core.context import setting
from tfmini._core.dtypes import float32
from tfmini._core.errors import OpError
from tfmini._core.shapes import TensorShape
from tfmini._core.state import ASSIGN, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Value
from tfmini._graph.graph import Graph, Node
from tfmini._graph.v1.operations import Operation, is_constant, is_hidden
from tfmini._io.messages import message
from tfmini._ops.variables import Variable
from tfmini._raw_ops.signatures import signature
from tfmini._saved_model.export.table import RAW, exporter, exports, raw
from tfmini._saved_model.export.tables import Rows
from tfmini._saved_model.export.writer import (
    Functions,
    Held,
    Ref,
    Unwritable,
    Writer,
    expanded,
    set_attribute,
)
from tfmini._saved_model.model import _PRODUCER, _VERSION
from tfmini._tensorboard.protos import PROTO

_TYPES = {"read": "ReadVariableOp", "assign": "AssignVariableOp", "cond": "If", "iter": "Iterator"}
_TYPES |= {"while_loop": "While", "numpy_function": "PyFunc", "py_function": "EagerPyFunc"}
_STRING, _INT64 = 7, 9

_LISTS = {str: "bytes", bytes: "bytes", int: "int64", float: "float"}  # of a collection


@exports(PROTO.id)
def _summary(*data: Tensor, kind: str) -> Tensor:
    if kind in ("Image", "Text"):
        raise Unwritable("tfmini writes only summaries of scalars and histograms.")
    return getattr(raw, f"{kind}Summary")(*[list(data)] if kind == "Merge" else data)


def _looking(graph: Graph) -> AbstractContextManager[None]:
    """To read a constant for an export does not build it into the graph."""
    return setting(graph, _busy=True)


def op_type(graph: Graph, node: Node) -> str:
    """The type of the op that gives a node's first result, once it is exported."""
    if node.op is RAW or node.saved_results is not None:
        return node.attrs.get("op_type", "IdentityN")
    if exporter(node.op):
        with suppress(OpError), _looking(graph):
            scratch, outputs = expanded(graph, node)
            made = [value.node for value in outputs[:1]] or scratch.nodes[-1:]
            if last := [each for each in made if each in scratch.nodes]:
                return op_type(scratch, last[0])
            return "Identity" if node.results else "NoOp"
    return _TYPES.get(node.op.name) or re.sub(r"[\W_]", "", node.op.name.title())


class _GraphWriter(Writer):
    def __init__(self, graph: Graph, add_shapes: bool) -> None:
        super().__init__(Functions(False, ()), "", flat=True)
        self.graph, self.add_shapes, self.prefix = graph, add_shapes, ""
        self.roots: list[str] = []
        self.fills: list[str] = []  # of tables
        self.named: dict[Node, str] = {}
        operations, nodes = graph.get_operations(), [*graph.nodes, *graph._returns()]
        self._names.update(op.name for op in operations)
        for node in nodes:
            shown = len(node.graphs[0].outputs) if node.graphs else None
            self.needed.update(node.inputs, node.results[:shown])
        known: dict[Value, Value] = {inner: outer for outer, inner in graph.captures.items()}
        for op in operations:
            if isinstance(value := op._source, Cell):
                self.variable(value)
            elif isinstance(value, Value):
                self._source(op, value, known.get(value) or value.constant)
        for node in nodes:
            if not (node.op is ASSIGN and is_hidden(node)):
                self._write(node, known)

    def _unique(self, base: str) -> str:
        return super()._unique(self.prefix + base)

    def put(self, name: str, op: str, *inputs: Any, **attrs: Any) -> list[Ref]:
        """Add a node under this very name."""
        refs = self.emit(op, *inputs, **attrs)
        return self._rename(next(reversed(self.nodes)), name, refs)

    def _rename(self, old: str, name: str, refs: Sequence[Ref]) -> list[Ref]:
        name = re.sub(r"[^A-Za-z0-9_./>-]|^[_/>-]", "x", name)
        name = super()._unique(name) if name in self.nodes else name
        node = self.nodes[name] = self.nodes.pop(old)
        node.name, self._names[name] = name, 1
        self.last_effect = [name if each == old else each for each in self.last_effect]
        self._reads = [name if each == old else each for each in self._reads]
        self.roots.append(name)
        return [ref._replace(name=f"{name}:{at}") for at, ref in enumerate(refs)]

    def _placeholder(self, name: str, like: Value) -> Ref:
        shape = TensorShape._of(like.shape)
        return self.put(name, "Placeholder", dtype=like.dtype.as_datatype_enum, shape=shape)[0]

    def _source(self, op: Operation, value: Value, known: Value | None) -> None:
        number = value.dtype.as_datatype_enum
        if isinstance(known, Concrete) and value.dtype.name != "variant":
            self.refs[value] = self.put(op.name, "Const", value=known.numpy(), dtype=number)[0]
        elif known is None or op.type == "Placeholder":
            self.refs[value] = self._placeholder(op.name, value)

    def held(self, key: Hashable, held: Held | None = None) -> Ref:
        """What a function would capture is a node here."""
        if key in self.hidden:
            return self.hidden[key]
        if isinstance(key, Concrete):
            return self.constant(key.numpy())
        if isinstance(key, Cell) and key.owner:
            name, dtype = key.name.removesuffix(":0"), key.dtype.as_datatype_enum
            attrs: dict[str, Any] = {"dtype": dtype, "shape": TensorShape._of(key.shape)}
            unique = super()._unique(name) if name in self.nodes else name
            (handle,) = self.put(unique, "VarHandleOp", shared_name=unique, **attrs)
            self.put(f"{unique}/Read/ReadVariableOp", "ReadVariableOp", handle, dtype=dtype)
        elif isinstance(key, Rows):
            attrs = {"key_dtype": _STRING, "value_dtype": _INT64, "use_node_name_sharing": True}
            (handle,) = self.emit("HashTableV2", **attrs)
            keys, rows = np.array([*key.rows], object), np.array([*key.rows.values()], np.int64)
            pairs = self.constant(keys), self.constant(rows)
            self.put(f"{handle.node}/Fill", "LookupTableImportV2", handle, *pairs)
            self.fills.append(self.roots[-1])
        else:
            raise Unwritable("it uses an iterator or a mutable table.")
        return self.hidden.setdefault(key, handle)

    def _write(self, node: Node, known: Mapping[Value, Value]) -> None:
        op, count, self.prefix = self.graph._operation(node), len(self.nodes), f"{node.label}/"
        if not self.graph.building_function:  # only what a node waits for comes before it
            self.last_effect, self._reads = [], []
        effects, operands = list(self.last_effect), node.operands
        try:
            if is_constant(node):
                array = (known.get(operands[0]) or operands[0].constant).numpy()  # type: ignore[union-attr]
                refs = self.emit("Const", value=array, dtype=operands[0].dtype.as_datatype_enum)
            elif vars(op).get("type") == "PlaceholderWithDefault":
                shape = TensorShape._of(node.results[0].shape)
                refs = self.emit(op.type, self.ref(operands[0]), shape=shape)
            else:
                refs = list(self._node(self.graph, node))
        except OpError:  # it can be fed, and whatever needs it says so
            likes: Sequence[Value] = list[Value](node.results) or [Value(float32, ())]
            refs = [self._placeholder(f"{self.prefix}not_exported", like) for like in likes]
        self.refs.update(zip(node.results, refs))
        if not is_hidden(node):
            self._name(node, refs, count, self.last_effect != effects)

    def _name(self, node: Node, refs: list[Ref], count: int, has_effect: bool) -> None:
        """Give the node's name to the last of those that were written for it, or to a new one."""
        new = [*itertools.islice(reversed(self.nodes.values()), len(self.nodes) - count)]
        given = list(itertools.takewhile(lambda ref: ref.name, refs))
        if node.op is ASSIGN or not node.results:
            given, refs = [], []
        last = new[0].name if new and new[0].name not in self.roots[-1:] else ""
        waits = [] if not has_effect or last in self.last_effect else list(self.last_effect)
        is_shared = "Const" in last and any(ref.node == last for ref in self._constants.values())
        fits = [ref.name for ref in given] == [f"{last}:{at}" for at in range(len(given))]
        if not (last and fits) or is_shared or waits:
            if not given:
                waits += [each.name for each in new]
                waits += [self.refs[v].node for v in node.operands if v in self.refs]
            waits += self.last_effect if has_effect else []
            if len(given) > 1:
                self.emit("IdentityN", given)
            else:
                self.emit("Identity" if given else "NoOp", *given)
            new.insert(0, self.nodes[last := next(reversed(self.nodes))])
            new[0].input.extend(f"^{name}" for name in dict.fromkeys(waits))
        before = [self.named[each] for each in self._waited(node) if each in self.named]
        for each in new:
            if each.op not in ("Const", "VarHandleOp", "HashTableV2") or is_constant(node):
                each.input.extend(f"^{name}" for name in before)
        old = [ref.name for ref in refs]
        renamed = self._rename(last, node.label, given)
        self.named[node] = name = self.roots[-1]
        for result, was in zip(node.results[len(given) :], old[len(given) :]):
            self.refs[result] = self.refs[result]._replace(name=was.replace(f"{last}:", f"{name}:"))
        self.refs.update(zip(node.results, renamed))
        if self.add_shapes and len(given) == len(signature(new[0].op).outputs) == 1:
            shapes = [TensorShape._of(node.results[0].shape)]
            set_attribute(new[0], "_output_shapes", "list(shape)", shapes)

    def _waited(self, node: Node) -> Iterator[Node]:
        """The effects of an inlined call may follow its results, so their users wait for them."""
        after = self.graph._after
        yield from after.get(node, ())
        for value in node.inputs:
            yield from (each for each in after.get(value.node, ()) if each.op.id != "no_op")

    def graph_def(self) -> Any:
        made = message("graph.GraphDef")(node=self.reached(self.roots))
        made.library.CopyFrom(self.functions.library)
        made.versions.producer, made.versions.min_consumer = _PRODUCER, 12
        return made

    def described(self, variable: Variable) -> bytes:
        name = self.variable(variable._cell).node
        start = getattr(variable.initializer, "_node", None)
        return message("variable.VariableDef")(
            variable_name=f"{name}:0",
            initializer_name=self.named.get(start, f"{name}/Read/ReadVariableOp"),  # type: ignore[arg-type]
            snapshot_name=f"{name}/Read/ReadVariableOp:0",
            is_resource=True,
            trainable=variable.trainable,
        ).SerializeToString()


def graph_def(graph: Graph, add_shapes: bool = False) -> Any:
    with _looking(graph):
        return _GraphWriter(graph, add_shapes).graph_def()


def function_def(graph: Graph) -> Any:
    writer = Writer(Functions(False, ()), graph.name)
    writer.define(graph, [value.label for value in graph.arguments])
    return writer.functions.library.function[-1]


def meta_graph(graph: Graph, variables: Mapping[str, Variable]) -> Any:
    """The graph with its collections, and with a saver of these variables."""
    meta = message("meta_graph.MetaGraphDef")(meta_info_def={"tensorflow_version": _VERSION})
    with _looking(graph):
        writer = _GraphWriter(graph, False)
    if variables:
        writer.prefix, writer.last_effect = "save/", []
        default = writer.constant(b"model", object)
        (path,) = writer.put("save/Const", "PlaceholderWithDefault", default, shape=())
        saver = writer.saver(path, {key: v._cell for key, v in variables.items()}, writer.variable)
        meta.saver_def.CopyFrom(type(meta.saver_def)(**saver))
        writer.roots += [saver["save_tensor_name"], saver["restore_op_name"]]
    for key in graph.get_all_collection_keys():
        items, kept = graph.get_collection(key), meta.collection_def[key]
        holds_variables = key.endswith(("variables", "step"))
        if holds_variables and all(isinstance(item, Variable) for item in items):
            kept.bytes_list.value.extend(map(writer.described, items))
        elif all(isinstance(item, Tensor | Variable | Operation) for item in items):
            kept.node_list.value.extend(item.name for item in items)
        elif field := _LISTS.get(type(items[0])):
            values = [item.encode() if isinstance(item, str) else item for item in items]
            getattr(kept, f"{field}_list").value.extend(values)
        else:
            del meta.collection_def[key]
    if writer.fills:
        meta.collection_def["table_initializer"].node_list.value.extend(writer.fills)
    meta.graph_def.CopyFrom(writer.graph_def())
    return meta
