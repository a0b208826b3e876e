"""GraphDefs: their nodes run as those of a saved function do, and under the same guards."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from tfmini._core import nest
from tfmini._core.context import context, init_scope, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import as_dtype, float32
from tfmini._core.errors import ArgumentError, OpError, UnimplementedError, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.concrete import _RESULTS
from tfmini._graph.graph import upstream
from tfmini._graph.v1 import graph as v1
from tfmini._graph.v1.operations import Element, Operation
from tfmini._io.messages import message, shape_of
from tfmini._ops.array.shapes import IDENTITY
from tfmini._ops.variables import Variable
from tfmini._raw_ops import table
from tfmini._raw_ops.control import GROWS
from tfmini._raw_ops.signatures import signature
from tfmini._saved_model.library import (
    _MOST_NODES,
    RESIZES,
    Library,
    _attrs,
    _Frame,
    _lacks,
    malformed_as,
    node_of,
)

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
_FILLS = ("InitializeTableV2", "InitializeTableFromTextFileV2", "LookupTableImportV2")
_OF_REFERENCES = {f"Assign{how}": f"Assign{how}VariableOp" for how in ("", "Add", "Sub")}
_TYPES = ("output_types", "component_types", "Tout", "dtypes", "dtype", "DstT", "out_type", "T")


def canonical(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"


def needed(nodes: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    """The nodes that some need, in their order."""
    found = set(upstream(map(node_of, names), lambda name: map(node_of, nodes[name].input)))
    return [node for name, node in nodes.items() if name in found]


def _modern(node: Any) -> Any:
    """An op on a variable or a table of the oldest kind, as the one on a resource."""
    ops = _OF_REFERENCES.get(node.op), f"Resource{node.op}", f"{node.op}V2" * ("Table" in node.op)
    if (op := next((x for x in (node.op, *ops) if x in table.entries()), node.op)) == node.op:
        return node
    attrs = {"dtype": node.attr.get("T"), **node.attr}
    attrs = {key: attrs[key] for key in signature(op).kinds if attrs.get(key) is not None}
    return type(node)(name=node.name, op=op, input=node.input, attr=attrs)


class Imported:
    """A MetaGraphDef, with its variables and tables, whose state `graph` holds."""

    def __init__(self, meta: Any, graph: v1.Graph, prefix: str, library: Library) -> None:
        self.meta, self.graph, self.prefix, self.library = meta, graph, prefix, library
        self.nodes = {node.name: _modern(node) for node in meta.graph_def.node}
        self.name, self.originals = "", {node.name: node.op for node in meta.graph_def.node}
        if len(self.nodes) != len(meta.graph_def.node):
            raise ValueError("two nodes have one name")
        inner = [node for each in library.definitions.values() for node in each.node_def]
        every = *inner, *self.nodes.values()
        self.growing = any(node.op in GROWS or RESIZES in node.attr for node in every)
        self.assets: dict[str, Tensor] = {}
        self.done: dict[str, list[Any]] = {}  # the results of the nodes that run only once
        shared: dict[bytes | str, Any] = {}
        for node in self.nodes.values():
            if node.op in VARIABLES or "HashTable" in node.op:
                key = ("shared_name" in node.attr and node.attr["shared_name"].s) or node.name
                with suppress(UnimplementedError, ArgumentError):  # as for a dtype that we lack
                    shared[key] = shared.get(key) or self._resource(node)
                    self.done[node.name] = shared[key]
        for variable, _ in self.variables("trainable_variables"):
            variable._trainable = True

    def _resource(self, node: Any) -> list[Any]:
        if node.op not in VARIABLES:
            return self.load([node.name])
        dtype, shape = as_dtype(node.attr["dtype"].type), self.shape(node)._symbolic()
        with init_scope():
            made = Variable(b"" if dtype.name == "string" else np.zeros((), dtype.numpy), False)
        name = f"{self.graph._label(self.prefix + node.name)}:0"
        made._cell = v1.SessionCell(self.graph, Value(dtype, shape), name, None, made._cell.owner)
        return [made]

    def shape(self, node: Any) -> Any:
        """At first, a shape with no sizes was one of unknown rank."""
        shape = shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
        is_old = self.meta.graph_def.versions.producer <= 21 and node.op == "Placeholder"
        return TensorShape(None) if shape is None or (is_old and not shape.rank) else shape

    def run(
        self, fetches: Sequence[str], feeds: Mapping[str, object], loops: bool = True
    ) -> list[Any]:
        """Call the ops that some tensors or nodes need. A node with no result gives None."""
        frame = _Top(self, feeds, loops)
        frame.run([name for name in fetches if canonical(name) not in frame.fed])
        return [frame.value(name) if ":" in name else frame.first(name) for name in fetches]

    def load(self, fetches: Sequence[str], feeds: Mapping[str, object] | None = None) -> list[Any]:
        """`run`, at once. Opening a file must come to an end, so this runs no loop."""
        with setting(graph=None, tapes=(), scope=""):
            return self.run(fetches, feeds or {}, loops=False)

    def fill_tables(self) -> None:
        """A table that never changes is filled now, since look-ups are traced with its pairs."""
        for node in self.nodes.values():
            name = node_of(node.input[0]) if node.op in _FILLS else ""
            if name and self.nodes[name].op == "HashTableV2":
                try:
                    self.load([node.name])
                    self.done[node.name] = []
                except OpError as error:
                    self.done[name] = [error]

    def variables(self, key: str) -> list[tuple[Variable, Any]]:
        """The variables of a collection, each with its VariableDef."""
        listed = self.meta.collection_def[key].bytes_list.value
        described = [*map(message("variable.VariableDef").FromString, listed)]
        found = [(self.done.get(node_of(each.variable_name)), each) for each in described]
        return [(made[0], each) for made, each in found if made]


class _Top(_Frame):
    """A run of a top graph, where a tensor's name has no output's."""

    def __init__(self, imported: Imported, feeds: Mapping[str, Any], loops: bool = True) -> None:
        super().__init__(imported, {})  # type: ignore[arg-type]
        self.imported, self.loops, self.size = imported, loops, 0
        self.fed = imported.assets | {canonical(name): x for name, x in feeds.items()}

    def _results(self, name: str) -> list[Any]:
        return [result for group in self.outputs[name].values() for result in group]

    def first(self, name: str) -> Any:
        if name in self.outputs:
            return next(iter(self._results(name)), None)
        return self.fed.get(f"{name}:0")

    def value(self, reference: str) -> Any:
        name, _, index = (reference := canonical(reference)).partition(":")
        found = self.fed[reference] if reference in self.fed else self._results(name)[int(index)]
        if isinstance(found, OpError):
            raise found
        return found

    def _needs(self, node: Any) -> list[str]:
        if node.name in self.imported.done or self._is_lacking(node):
            return []  # which also ends the circles of TensorFlow 1's loops
        return [each for each in node.input if canonical(each.lstrip("^")) not in self.fed]

    def _is_lacking(self, node: Any) -> bool:
        is_own = node.op in self.library.definitions or node.op in self.library.own
        return not is_own and bool(_lacks(node))

    def _step(self, node: Any) -> None:
        if node.name in self.imported.done:
            self.outputs[node.name] = {"": self.imported.done[node.name]}
            return
        if node.op == "Placeholder":
            raise ArgumentError(f"The placeholder {node.name!r} is needed, and was given no value.")
        survey = self.library.allow(self.library._survey([node]), f"The node {node.name!r}")
        self.size += survey.size
        if self.size > _MOST_NODES:
            raise ValueError(f"it comes to more than {_MOST_NODES:,} ops")
        if not (self.loops or survey.ops.isdisjoint(("While", "StatelessWhile"))):
            raise UnimplementedError(f"{node.name} has a loop, and none is run while loading.")
        super()._step(node)
        old = self.imported.originals[node.name]
        source = self.imported.originals.get(node_of(node.input[0])) if node.input else ""
        is_view = node.name.endswith("/read") and source in VARIABLES[1:]
        if is_view or (old != node.op and "Table" not in old):  # these give a reference
            self.outputs[node.name] = {"": [self.value(node.input[0])]}


class _Builder(_Top):
    """Adds every node to a tf.Graph. One that tfmini cannot run raises only if it is needed."""

    def __init__(self, imported: Imported, feeds: Mapping[str, Any]) -> None:
        super().__init__(imported, feeds)
        self.graph, self.operations = imported.graph, dict[str, Operation]()
        self.reasons: dict[str, OpError] = {}  # for what follows from such a node

    def value(self, reference: str) -> Any:
        name, _, index = canonical(reference).partition(":")
        if name in self.reasons and int(index) >= len(self._results(name)):
            raise self.reasons[name]
        return super().value(reference)

    def _step(self, node: Any) -> None:
        graph, name = self.graph, self.imported.prefix + node.name
        if node.op in VARIABLES and node.name in self.imported.done:
            super()._step(node)
            self.operations[node.name] = graph._operation(self.first(node.name)._cell)
            return
        needs = self._needs(node)
        waits: list[Any] = [self.operations[each[1:]] for each in needs if each[0] == "^"]
        sources = [x for op in waits if op._node is None for x in op.outputs]
        waits += [x for x in sources if isinstance(x, Tensor)]
        if reason := next(filter(None, map(self.reasons.get, map(node_of, needs))), None):
            self.reasons[node.name] = reason
        with setting(scope=f"{name}/"), self._after(waits):
            first, seed = len(graph.nodes), graph.seed
            try:
                if node.op == "Placeholder":
                    shape = self.imported.shape(node)._symbolic()
                    value = graph.argument(as_dtype(node.attr["dtype"].type), shape, name)
                    self.outputs[node.name] = {"": [Tensor(value)]}
                    self.operations[node.name] = value.op
                    return
                if "seed2" in node.attr:
                    graph.seed = node.attr["seed"].i or seed
                super()._step(node)
            except OpError as error:
                self._stand_in(node, self.reasons.setdefault(node.name, error))
            graph.seed = seed
            self._name(node, name, first)

    def _after(self, waits: list[Any]) -> AbstractContextManager[None]:
        return self.graph.control_dependencies(waits) if waits else nullcontext()

    def _stand_in(self, node: Any, error: OpError) -> None:
        """Placeholders for the results, so that what comes after can still be fed and run."""
        attrs = [node.attr[key] for key in _TYPES if key in node.attr]
        types = (list(attrs[0].list.type) or [attrs[0].type]) if attrs else [1]
        with suppress(LookupError):
            declared = signature(node.op)
            types = [t for each in declared.outputs for t in declared.types(each, _attrs(node))]
        listed = [node.attr[key] for key in ("_output_shapes", "output_shapes") if key in node.attr]
        shapes, results = listed[0].list.shape if listed else (), []
        for at, number in enumerate(types[:1000] or [1]):
            dtype = float32
            with suppress(ArgumentError):
                dtype = as_dtype(number)
            shape = shape_of(shapes[at])._symbolic() if at < len(shapes) else None
            value = self.graph.argument(dtype, shape, f"{context.scope}not_imported")
            self.graph._lacking[value] = error
            results.append(Tensor(value) if dtype.as_datatype_enum == number != 21 else error)
        v1.group(Tensor(value))
        self.outputs[node.name] = {"": results}

    def _name(self, node: Any, name: str, first: int) -> None:
        """End the nodes that were added for `node` with one that has its name and its results."""
        graph, results = self.graph, self._results(node.name)
        is_reference = node.op != "Identity" and self.imported.originals[node.name] != node.op
        is_view = node.op == "Identity" and node.attr["T"].type != 20
        effects = [graph._operation(each) for each in graph.nodes[first:] if each.has_effect]
        kinds = Tensor | Variable if is_reference or is_view else Tensor
        is_plain = results and all(isinstance(x, kinds) for x in results)
        with self._after(effects):
            if not is_plain:
                v1.no_op()
            elif node.op == "PlaceholderWithDefault":
                named = [v1.placeholder_with_default(results[0], self.imported.shape(node))]
            else:
                named = [*map(as_tensor, results)]
                last = graph.nodes[-1].results if len(graph.nodes) > first else None
                if last != [x._value for x in named]:
                    named = _copies(named)
        if is_plain and not (is_view and isinstance(results[0], Variable)):
            self.outputs[node.name] = {"": named}
        graph.rename(graph.nodes[-1], f"{graph._label(name)}/")
        self.operations[node.name] = graph._operation(graph.nodes[-1])
        self.operations[node.name].type = self.imported.originals[node.name]

    def element(self, name: str) -> Element:
        stem, _, index = name.partition(":")
        return self.operations[stem].outputs[int(index)] if index else self.operations[stem]


def _copies(xs: list[Tensor]) -> list[Tensor]:
    """The same tensors, as the results of one new node."""
    return _RESULTS.with_saved_results(xs, {}, xs) if xs[1:] else [IDENTITY(*xs)]


def parsing(op: str) -> AbstractContextManager[None]:
    fault = f"{op}: the graph is malformed, or lacks a name that was asked for"
    return malformed_as(ArgumentError, fault)


def opened(
    meta: object, graph: v1.Graph, name: str, folder: str = "", allow: bool = False
) -> Imported:
    prefix = f"{graph.unique_name(name.rstrip('/'))}/" if name else context.scope
    return Imported(meta, graph, prefix, Library(meta, folder, allow, lambda number: None))


def add_all(imported: Imported, input_map: Mapping[str, Any] | None) -> _Builder:
    """Add every node to the tf.Graph, and to its collections all that the file's have."""
    graph = imported.graph
    with graph.as_default():
        builder = _Builder(imported, {k: as_tensor(x) for k, x in (input_map or {}).items()})
        if unknown := [name for name in builder.fed if node_of(name) not in imported.nodes]:
            raise KeyError(*unknown)
        builder.run(list(imported.nodes))
    for key, kept in imported.meta.collection_def.items():
        kind = kept.WhichOneof("kind")
        items = list(getattr(kept, kind).value) if kind and kind != "any_list" else []
        if kind == "node_list":
            items = [builder.element(name) for name in items if node_of(name) in imported.nodes]
        elif kind == "bytes_list" and re.search("variables$|^global_step$", key):
            items = [variable for variable, _ in imported.variables(key)]
            for variable, described in imported.variables(key):
                variable._initializer = builder.operations.get(described.initializer_name)
        graph.get_collection_ref(key).extend(items)
    return builder


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, object] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: None = None,
    producer_op_list: None = None,
) -> Any:
    """Add a GraphDef's nodes to the default graph, under the scope `name` or else "import".

    >>> traced = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([]))
    >>> proto = traced.graph.as_graph_def()
    >>> float(tf.function(lambda x: tf.import_graph_def(proto, {"x": x}, ["Identity:0"]))(4.0)[0])
    8.0
    """
    op = "import_graph_def"
    if type(graph_def).__name__ != "GraphDef":
        raise must_be(op, "graph_def", graph_def, "a GraphDef")
    meta, graph = message("meta_graph.MetaGraphDef")(), v1.get_default_graph()
    meta.graph_def.ParseFromString(graph_def.SerializeToString())
    with parsing(op):
        holder = v1.Graph() if graph.building_function else graph
        imported = opened(meta, holder, "import" if name is None else name)
        imported.fill_tables()
        if graph.building_function:  # which cannot be fed or fetched from later
            feeds = nest.map_structure(as_tensor, dict(input_map or {}))
            found = imported.run(return_elements or (), feeds)
        else:
            found = [*map(add_all(imported, input_map).element, return_elements or ())]
    return None if return_elements is None else found
