"""Model: a SavedModel while it is put together.

It holds everything twice: as objects, which Python loads, and as one graph, which servers run.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tfmini._checkpoint import objects
from tfmini._checkpoint.bundle import GRAPH_KEY
from tfmini._core.dtypes import string, variant
from tfmini._core.errors import ArgumentError, NotFoundError, ResourceExhaustedError
from tfmini._core.shapes import TensorShape
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import VARIABLE_VALUE, Trackable
from tfmini._core.values import Concrete
from tfmini._graph.graph import Graph
from tfmini._io.messages import message, shape_fields
from tfmini._ops.lookup.mutable import MutableHashTable
from tfmini._ops.lookup.tables import StaticHashTable
from tfmini._ops.variables import Variable
from tfmini._saved_model import resources
from tfmini._saved_model.export.tables import Rows
from tfmini._saved_model.export.writer import PARTS, Functions, Ref, Writer
from tfmini._saved_model.files import Asset, SaveOptions, asset_names
from tfmini._saved_model.structures import (
    bare_function,
    encode,
    flat_specs,
    flat_tensors,
    packed,
    spec_of,
)

_PRODUCER, _VERSION = 2474, "2.22.0"  # of the TensorFlow whose op types these are
_LARGEST = 2**31 - 1  # a protocol buffer
_INIT, _STRING = "__saved_model_init_op", string.as_datatype_enum
_PREDICT = "tensorflow/serving/predict"
_CONTAINERS = {Mapping: "trackable_dict_wrapper", Sequence: "trackable_list_wrapper"}


def _user_object(identifier: str) -> dict[str, Any]:
    return {
        "user_object": {"identifier": identifier, "version": {"producer": 1, "min_consumer": 1}}
    }


def _info(ref: Ref, shape: object) -> dict[str, Any]:
    return {"name": ref.name, "dtype": ref.dtype, "tensor_shape": shape}


class Model:
    def __init__(self, options: SaveOptions, things: Sequence[Any], folder: str) -> None:
        paths = [thing.asset_path.numpy() for thing in things if isinstance(thing, Asset)]
        self._asset_names = asset_names(folder, map(os.fsdecode, paths))
        found = [getattr(x, "_mutable_table", x) for x in things if isinstance(x, Trackable)]
        self._tables = {x._cell: x for x in found if isinstance(x, MutableHashTable)}
        self._pairs: dict[int, tuple[str, MutableHashTable]] = {}  # as `_state`, for those
        self.functions = Functions(options.experimental_custom_gradients, paths)
        self.meta = message("meta_graph.MetaGraphDef")()
        self.nodes, self.top = self.meta.object_graph_def.nodes, Writer(self.functions, "", True)
        self.names: dict[Any, str] = {}  # of the function that each trace became
        self.aliases: dict[str, str] = {}
        self.assets: dict[str, str] = {}  # the source of each copy
        self.starts: list[str] = []  # the functions that fill tables when a server starts
        self._writers: dict[str, Writer] = {}
        self._held: dict[Hashable, tuple[int, Ref]] = {}  # its object, and its node in `top`
        self._state: dict[int, tuple[str, Cell]] = {}  # by object, its key in the checkpoint
        self._slots: dict[int, Sequence[tuple[int, str, int]]] = {}
        self._extra: list[int] = []  # what functions use, and no attribute holds
        self._described = self.meta.object_graph_def.concrete_functions

    def function(self, name: str, specs: object, body: Callable[..., Any]) -> str:
        """Write `body(*args, **kwargs)`, for the specs of `(args, kwargs)`."""
        graph, writer, flat = Graph(name), Writer(self.functions, name), flat_specs(specs)
        with graph.tracing():
            inputs = [Tensor(graph.argument(s.dtype, s.shape._symbolic(), "input")) for s in flat]
            args, kwargs = packed(specs, iter(inputs))
            results = body(*args, **kwargs)
            graph.outputs = [graph.own(tensor._value) for tensor in flat_tensors(results)]
        self.names[body] = writer.define(graph, [s.name or "input" for s in flat])
        self.describe(writer, specs, spec_of(results))
        return writer.name

    def describe(self, writer: Writer, inputs: object, outputs: object) -> Any:
        self._writers[writer.name], described = writer, self._described[writer.name]
        described.MergeFrom(type(described)(canonicalized_input_signature=encode(inputs)))
        described.MergeFrom(type(described)(output_signature=encode(outputs)))
        return described

    def node(self, children: Mapping[str, int], **fields: object) -> int:
        edges = [{"local_name": name, "node_id": number} for name, number in children.items()]
        self.nodes.add(children=edges, **fields)
        return len(self.nodes) - 1

    def add(self, thing: object, path: str, children: Mapping[str, int], fields: Any) -> None:
        if isinstance(thing, Variable):
            self._variable(thing._cell, thing, path, children)
        elif isinstance(thing, Asset):
            self._asset(thing.asset_path.numpy())
        else:
            kinds = (name for kind, name in _CONTAINERS.items() if isinstance(thing, kind))
            own = getattr(thing, "_object_identifier", Trackable._object_identifier)
            self.node(children, **(fields or _user_object(next(kinds, own))))

    def _variable(self, cell: Cell, variable: Any, path: str, children: Mapping[str, int]) -> None:
        name, shape = cell.name.removesuffix(":0"), TensorShape._of(cell.shape)
        saved = {"dtype": cell.dtype.as_datatype_enum, "shape": shape_fields(shape), "name": name}
        if variable is not None:
            saved |= {"trainable": variable.trainable, "aggregation": variable.aggregation.value}
            saved["synchronization"] = variable.synchronization.value
        number = self.node(children, variable=saved)
        unique = self.top._unique(name)
        attrs: dict[str, Any] = {"dtype": saved["dtype"], "shape": shape, "shared_name": unique}
        (handle,) = self.top.emit("VarHandleOp", name=f"{unique}/handle", **attrs)
        self._held.setdefault(cell, (number, handle))
        self._state[number] = path + objects.VALUE, cell

    def _asset(self, path: bytes) -> None:
        source = os.fsdecode(path)
        if not os.path.isfile(source):
            raise NotFoundError(f"the asset {source} is no file.")
        if path not in self._held:
            name = self._asset_names[source]
            default = self.top.constant(os.path.join("assets", name).encode(), object)
            (fed,) = self.top.emit("PlaceholderWithDefault", default, name="asset_path", shape=())
            self.meta.asset_file_def.add(tensor_info={"name": fed.name}, filename=name)
            self.assets[name], self._held[path] = source, (len(self.nodes), fed)
        self.node({}, asset={"asset_file_def_index": list(self.assets.values()).index(source)})

    def held(self, key: Hashable) -> tuple[int, Ref]:
        """The object and the node for something that a function has captured."""
        if key not in self._held:
            path = f"_captured/{len(self._extra)}"
            if key in self._tables:
                self._held[key] = resources.mutable_table(self, self._tables[key])
                self._pairs[self._held[key][0]] = f"{path}/.ATTRIBUTES/table", self._tables[key]
            elif isinstance(key, Rows | StaticHashTable):
                self._held[key] = resources.static_table(self, key)
            elif isinstance(key, Cell) and key.dtype is variant:
                raise ArgumentError(
                    f"a function uses {key.name}, which must then be an attribute of `obj`."
                )
            elif isinstance(key, Cell):
                self._variable(key, key.owner and key.owner(), path, {})
            elif isinstance(key, Concrete):
                (ref,) = self.top.emit("Const", value=key.numpy(), dtype=key.dtype.as_datatype_enum)
                self._held[key] = self.node({}, constant={"operation": ref.name[:-2]}), ref
            elif isinstance(key, bytes):
                self._asset(key)
            self._extra.append(self._held[key][0])
        return self._held[key]

    def add_slots(self, optimizer: int, slots: Sequence[tuple[int, str, int]]) -> None:
        """Only the checkpoint calls them slots, or TensorFlow would need Keras 2 to load it."""
        self._slots[optimizer] = slots
        self._extra += [slot for _, _, slot in slots]

    def attach_table(self, parent: int, name: str, table: StaticHashTable) -> None:
        """Keras 2 makes a layer again from its config, and needs its vocabulary as a resource."""
        (edge,) = [child for child in self.nodes[parent].children if child.local_name == name]
        edge.node_id = self.held(table)[0]

    def call(self, name: str, inputs: Sequence[Ref]) -> tuple[str, list[Ref]]:
        """A node of the top graph that calls a function, and its results."""
        writer = self._writers[name]
        inputs = [*inputs, *(self.held(key)[1] for key in writer.hidden)]
        (definition,) = [f for f in self.functions.library.function if f.signature.name == name]
        dtypes = [output.type for output in definition.signature.output_arg]
        results = self.top.emit("StatefulPartitionedCall", inputs, Tout=dtypes, f=writer)
        return next(reversed(self.top.nodes)), results

    def add_signatures(self, signatures: Mapping[str, tuple[Any, Callable[..., Any]]]) -> None:
        children = {}
        for key, (specs, serve) in signatures.items():
            name, keywords = self.function(f"signature_{key}", ((), specs), serve), sorted(specs)
            children[key] = self.node({}, **bare_function(name, keywords, int(len(specs) == 1)))
            inputs, outputs, fed = {}, {}, []
            for k in keywords:
                attrs = {"dtype": specs[k].dtype.as_datatype_enum, "shape": specs[k].shape}
                fed += self.top.emit("Placeholder", name=f"{key}_{k}", **attrs)
                inputs[k] = _info(fed[-1], shape_fields(specs[k].shape))
            results = self._described[name].output_signature.dict_value.fields
            for k, ref in zip(sorted(results), self.call(name, fed)[1]):
                outputs[k] = _info(ref, results[k].tensor_spec_value.shape)
            served = self.meta.signature_def[key]
            served.CopyFrom(type(served)(inputs=inputs, outputs=outputs, method_name=_PREDICT))
        if self.nodes[0].HasField("user_object"):
            self._attach("signatures", self.node(children, **_user_object("signature_map")))

    def _attach(self, name: str, number: int) -> None:
        while any(child.local_name == name for child in self.nodes[0].children):
            name += "_"
        self.nodes[0].children.add(local_name=name, node_id=number)

    def _bind(self) -> None:
        """Tell each function which objects it takes beside its arguments."""
        for writer, upstreams, gradients, captured in self.functions.gradients:
            described = self.describe(writer, (tuple(spec_of(upstreams)), {}), spec_of(gradients))
            for function, tensor in captured:
                place = {"name": tensor, "concrete_function": function}
                described.bound_inputs.append(self.node({}, captured_tensor=place))
        bound: set[str] = set()
        for cell in self._tables:
            self.held(cell)
        while waiting := [name for name in self._writers if name not in bound]:
            for name in waiting:  # a table adds functions of its own
                numbers = [self.held(key)[0] for key in self._writers[name].hidden]
                self._described[name].bound_inputs.extend(numbers)
            bound.update(waiting)
        if items := {str(at): number for at, number in enumerate(self._extra)}:
            self._attach("_captured", self.node(items, **_user_object(_CONTAINERS[Sequence])))

    def _saver(self) -> None:
        (path,) = self.top.emit("Placeholder", name="saver_filename", dtype=_STRING, shape=())
        state = dict([*self._state.values(), *self._pairs.values()])
        saver = self.top.saver(path, state, lambda cell: self._held[cell][1])
        self.meta.saver_def.CopyFrom(type(self.meta.saver_def)(**saver))
        starts = [self.call(name, [])[0] for name in self.starts]
        start = self.top.step("NoOp", name="init_all", after=starts)
        self.meta.signature_def[_INIT].outputs[_INIT].name = start

    def _checkpoint(self) -> dict[str, np.ndarray]:
        graph, tensors = message("trackable_object_graph.TrackableObjectGraph")(), {}
        for number, node in enumerate(self.nodes):
            add = graph.nodes.add(children=node.children).slot_variables.add
            for variable, name, slot in self._slots.get(number, ()):
                add(original_variable_node_id=variable, slot_name=name, slot_variable_node_id=slot)
        for number, (key, cell) in self._state.items():
            tensors[key], saved = cell.read(), graph.nodes[number].attributes
            saved.add(name=VARIABLE_VALUE, full_name=cell.name[:-2], checkpoint_key=key)
        for number, (key, table) in self._pairs.items():
            graph.nodes[number].attributes.add(name="table", checkpoint_key=key)
            tensors |= {key + part: x for part, x in zip(PARTS, table.export())}
        return objects.snapshot(tensors) | {GRAPH_KEY: np.array(graph.SerializeToString(), object)}

    def files(self) -> tuple[bytes, dict[str, np.ndarray], dict[str, str]]:
        """The graph, the variables and the assets."""
        self._bind()
        self._saver()
        meta, info = self.meta, self.meta.meta_info_def
        meta.graph_def.node.extend(self.top.nodes.values())
        meta.graph_def.library.CopyFrom(self.functions.library)
        meta.graph_def.versions.producer, meta.graph_def.versions.min_consumer = _PRODUCER, 12
        info.tags.append("serve")
        info.function_aliases.update(self.aliases)
        info.tensorflow_version, info.stripped_default_attrs = _VERSION, True
        constants = sum(key.numpy().nbytes for key in self._held if isinstance(key, Concrete))
        if constants > _LARGEST or meta.ByteSize() > _LARGEST:
            raise ResourceExhaustedError(
                "its constants pass 2 GiB. Keep large tensors in variables."
            )
        text = meta.SerializeToString(deterministic=True)
        saved = message("SavedModel")(schema_version=1, meta_graphs=[text])
        return saved.SerializeToString(), self._checkpoint(), self.assets
