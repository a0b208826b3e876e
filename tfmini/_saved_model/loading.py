"""tf.saved_model.load: the saved objects, made again without their classes."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Mapping
from typing import Any

from tfmini._checkpoint.bundle import plain
from tfmini._core.context import setting
from tfmini._core.errors import NotFoundError, OpError, UnimplementedError
from tfmini._core.tensor import Tensor, TensorLike
from tfmini._core.trackable import VARIABLE_VALUE, AutoTrackable
from tfmini._io.files import accessing, as_path
from tfmini._io.messages import message, shape_of
from tfmini._ops.variables import Variable
from tfmini._raw_ops.state import Table
from tfmini._saved_model import version_1
from tfmini._saved_model.files import (
    ASSETS,
    GRAPH,
    Asset,
    LoadOptions,
    located,
    own_asset,
    variables_in,
)
from tfmini._saved_model.functions import Restored, RestoredTrace
from tfmini._saved_model.library import Library, constant, parsing

_OP = "saved_model.load"
_MOST_GAPS = 2**20  # in all lists together, where an item was no trackable
_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_DICTS = ("trackable_dict_wrapper", "signature_map")


class _NoModelError(NotFoundError, OSError):
    """TensorFlow raises OSError."""


class Loaded(AutoTrackable):
    """A saved object: its variables, functions and other objects are its attributes."""


class _LoadedCallable(Loaded):
    def __call__(self, *args: object, **kwargs: object) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class _Resource(AutoTrackable):
    """A table, which only the model's functions use."""

    handle: Table | None = None

    @property
    def _mutable_table(self) -> Any:
        return self.handle and self.handle.mutable

    def _trackable_children(
        self, save_type: str = "checkpoint", **kwargs: object
    ) -> dict[str, Any]:
        return {}

    def _serialize_to_tensors(self) -> Mapping[str, TensorLike]:
        return {} if self._mutable_table is None else self._mutable_table._serialize_to_tensors()

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        if self.handle is not None:
            self.handle.fill(restored_tensors["-keys"], restored_tensors["-values"])

    def _fill(self, table: Any) -> None:
        """Give its pairs to a table that Keras 2 has made in its place."""
        if self.handle is None:
            raise UnimplementedError(f"{_OP}: tfmini cannot fill the table {table.name}.")
        if pairs := self._serialize_to_tensors():
            table._restore_from_tensors(pairs)
        elif self.handle.initializer is not None:
            self.handle.initializer.initialize(table)


def _folder(export_dir: object) -> str:
    folder = located(os.path.abspath(as_path(export_dir, _OP)))
    if not os.path.exists(path := os.path.join(folder, GRAPH)):
        as_text = os.path.exists(f"{path}txt")
        way_out = "tfmini does not read its text form" if as_text else "Pass the model's own folder"
        raise _NoModelError(f"{_OP}: there is no {path}. {way_out}.")
    return folder


def _meta_graph(folder: str, tags: Any) -> Any:
    with open(plain(os.path.join(folder, GRAPH), _OP), "rb") as file:
        saved = message("SavedModel").FromString(file.read())
    metas = [*map(message("meta_graph.MetaGraphDef").FromString, saved.meta_graphs)]
    have = [set(meta.meta_info_def.tags) for meta in metas]
    wanted = have[0] if tags is None else {tags} if isinstance(tags, str) else set(tags)
    if wanted not in have or (tags is None and len(have) > 1):
        raise NotFoundError(f"{_OP}: `tags` is {tags!r}, but must be one of {have}.")
    return metas[have.index(wanted)]


class _Loader:
    def __init__(self, folder: str, tags: Any, options: LoadOptions) -> None:
        self.folder, self.meta = folder, _meta_graph(folder, tags)
        self.library = Library(self.meta, folder, options.allow_file_ops, self.held)
        self.nodes = self.meta.object_graph_def.nodes
        self.things: dict[int, Any] = {}
        self.failures: dict[int, OpError] = {}  # of what only some functions need
        self.labels = {c.node_id: c.local_name for n in reversed(self.nodes) for c in n.children}
        self.gaps = 0
        # Objects that the caller has made, each with the function that gives it a child.
        self.given: dict[int, tuple[Any, Callable[[Any, str, Any], object]]] = {}

    def children(self, number: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self.nodes[number].children}

    def number_at(self, path: str) -> int:
        number, name = 0, ""
        for part in path.split(".")[1:]:
            name += part
            found = self.children(number).get(name)
            number, name = (number, f"{name}.") if found is None else (found, "")
        if name:
            raise NotFoundError(f"{_OP}: {self.folder} has no object at {path}.")
        return number

    def load(self) -> None:
        with variables_in(self.folder, _OP) as self.reader:
            self.keys = self._keys()
            self.things = {n: self._made(n, node) for n, node in enumerate(self.nodes)}
            for number, node in enumerate(self.nodes):
                if number not in self.given:
                    self._link(self.things[number], node)
            for number, thing in self.things.items():
                if isinstance(thing, _Resource):
                    self._open(number, thing)
            for number, (thing, setter) in sorted(self.given.items()):
                if isinstance(resource := self.things[number], _Resource):
                    resource._fill(thing)
                    continue
                for child in self.nodes[number].children:
                    setter(thing, child.local_name, self.things[child.node_id])
        root = self.things[0]
        if isinstance(root, Loaded):
            vars(root)["signatures"] = types.MappingProxyType(vars(root).get("signatures", {}))
            vars(root)["tensorflow_version"] = self.meta.meta_info_def.tensorflow_version

    def _keys(self) -> dict[int, dict[str, str]]:
        """The keys of each object's tensors. The checkpoint numbers its objects in its own way."""
        saved, found, queue = self.reader.nodes(), {0: 0}, [0]
        for number in queue:  # which grows meanwhile
            theirs = saved[found[number]].children
            for name, child in self.children(number).items():
                if child not in found and name in theirs:
                    found[child] = theirs[name]
                    queue.append(child)
        slots = {slot.slot_variable_node_id for node in self.nodes for slot in node.slot_variables}
        found |= {number: number for number in slots} | {0: saved[0].children.get("", 0)}
        return {number: saved[at].keys for number, at in found.items()}

    def _made(self, number: int, node: Any) -> Any:
        kind, label = node.WhichOneof("kind"), self.labels.get(number, "function")
        saved = kind and getattr(node, kind)
        if number in self.given and kind != "resource":
            if kind == "variable":
                self.given[number][0].assign(self.reader.tensor(self.keys[number][VARIABLE_VALUE]))
            return self.given[number][0]
        if kind == "variable":
            value = self.reader.tensor(self.keys[number][VARIABLE_VALUE])
            shape, dtype = shape_of(saved.shape), value.dtype.as_datatype_enum
            if dtype != saved.dtype or not shape.is_compatible_with(value.shape):
                raise ValueError(f"the variable {saved.name} is not as its checkpoint has it")
            modes = {"synchronization": saved.synchronization, "aggregation": saved.aggregation}
            return Variable(value, saved.trainable, name=saved.name, shape=shape, **modes)
        if kind == "function":
            return Restored(self.library, label, saved.concrete_functions, saved.function_spec)
        if kind == "bare_concrete_function":
            return RestoredTrace(self.library, label, saved)
        if kind == "constant":
            return constant(self._graph_nodes[saved.operation].attr["value"].tensor)()
        if kind == "asset":
            name = self.meta.asset_file_def[saved.asset_file_def_index].filename
            return Asset(own_asset(self.folder, os.path.join(self.folder, ASSETS, name), _OP))
        if kind == "resource":
            return _Resource()
        if kind == "user_object" and saved.identifier in _LISTS + _DICTS:
            return [] if saved.identifier in _LISTS else {}
        calls = any(child.local_name == "__call__" for child in node.children)
        return _LoadedCallable() if calls else Loaded()

    @functools.cached_property
    def _graph_nodes(self) -> dict[str, Any]:
        return {node.name: node for node in self.meta.graph_def.node}

    def _link(self, thing: object, node: Any) -> None:
        children = {child.local_name: self.things[child.node_id] for child in node.children}
        if isinstance(thing, list):
            size = 1 + max(map(int, children), default=-1)
            self.gaps += size - len(children)
            if self.gaps > _MOST_GAPS:
                raise ValueError("a list claims more items than the file could hold")
            thing += [children.get(str(at)) for at in range(size)]
        elif isinstance(thing, dict | AutoTrackable):
            (thing if isinstance(thing, dict) else vars(thing)).update(children)

    def _open(self, number: int, resource: _Resource) -> None:
        def run(name: str) -> list[Any]:
            trace = self.nodes[self.children(number)[name]].function.concrete_functions[0]
            if not self.library.survey(trace).ops.isdisjoint(("While", "StatelessWhile")):
                raise UnimplementedError(f"{_OP}: no loop is run to fill a table of {self.folder}.")
            return self.library.call(trace, "A table", [])

        try:
            (resource.handle,) = run("_create_resource")
            run("_initialize")
        except UnimplementedError as error:
            self.failures[number] = error
            return
        for key in self.keys.get(number, {}).values():
            if names := resource._serialize_to_tensors():
                stem = key.removesuffix("-keys").removesuffix("-values")
                resource._restore_from_tensors({n: self.reader.tensor(stem + n) for n in names})

    def held(self, number: int) -> Any:
        """What a function gets for an object that it captured."""
        if number in self.failures:
            raise self.failures[number]
        if isinstance(thing := self.things[number], _Resource):
            return thing.handle
        return thing.asset_path if isinstance(thing, Asset) else thing


def load(export_dir: object, tags: object = None, options: LoadOptions | None = None) -> Any:
    """The object in a SavedModel, with its variables, functions and `signatures`.

    >>> model = tf.Module()
    >>> model.double = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None])])
    >>> tf.saved_model.save(model, "doubler")
    >>> tf.saved_model.load("doubler").double([1.0, 2.0]).numpy().tolist()
    [2.0, 4.0]
    """
    return load_partial(export_dir, {"root": None}, tags, options)["root"]


def load_partial(
    export_dir: object, filters: Mapping[str, Any], tags: object = None, options: object = None
) -> dict[str, Any]:
    """The objects at paths such as "root.layer". A filter is None, or (an object, its setter)."""
    options = LoadOptions._of(options, _OP)
    eagerly = setting(graph=None, tapes=(), scope="", replica=None)
    with accessing(_folder(export_dir), _OP) as folder, parsing(folder), eagerly:
        loader = _Loader(folder, tags, options)
        if not loader.nodes:
            return {"root": version_1.Loaded(loader.meta, folder, options.allow_file_ops)}
        numbers = {path: loader.number_at(path) for path in filters}
        loader.given = {numbers[path]: pair for path, pair in filters.items() if pair is not None}
        loader.load()
        return {path: loader.things[number] for path, number in numbers.items()}


def missing_ops(export_dir: object) -> dict[str, list[str]]:
    """For each function of a SavedModel, by its path, the op types that tfmini lacks for it."""
    with accessing(_folder(export_dir), _OP) as folder, parsing(folder):
        loader = _Loader(folder, None, LoadOptions())
        if not loader.nodes:
            return version_1.missing_ops(loader.meta, folder)
        paths, queue, found = {0: ""}, [0], {}
        for number in queue:  # which grows meanwhile
            node = loader.nodes[number]
            bare = node.bare_concrete_function.concrete_function_name
            if traces := [*node.function.concrete_functions, *filter(None, [bare])]:
                surveys = map(loader.library.survey, traces)
                found[paths[number]] = sorted({op for each in surveys for op in each.missing})
                continue
            for child in node.children:
                if child.node_id not in paths:
                    paths[child.node_id] = f"{paths[number]}.{child.local_name}".lstrip(".")
                    queue.append(child.node_id)
        return found
