"""SavedModels as one graph, which is all that TensorFlow 1's have."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tfmini as tf
from tfmini._checkpoint.reader import Reader
from tfmini._core import nest
from tfmini._core.convert import as_tensor, wrap
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import AutoTrackable
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.v1.graph import Graph
from tfmini._io.messages import message, shape_of
from tfmini._saved_model import graph_defs
from tfmini._saved_model.files import ASSETS, Asset, own_asset, variables_in
from tfmini._saved_model.graph_defs import Imported
from tfmini._saved_model.library import parsing

_OP, _INIT = "saved_model.load", "__saved_model_init_op"


def _restored(reader: Reader, inputs: Sequence[Tensor], attrs: object) -> list[Tensor]:
    """RestoreV2, which reads the model's own variables whatever file it names."""
    found = []
    for key, part in zip(inputs[1].numpy(), inputs[2].numpy()):
        spans = [span.split(b",") for span in part.split()[-1].split(b":")] if part else []
        where = [slice(int(s[0]), int(s[0]) + int(s[1])) if s[1:] else slice(None) for s in spans]
        array = reader.get_tensor(key)[tuple(where)] if where else reader.array(key.decode())
        found.append(wrap(array.copy() if where else array, reader.entries[key.decode()].dtype))
    return found


def start(imported: Imported, folder: str) -> None:
    """Name the assets, restore the variables, and run the op that fills the tables."""
    meta, library = imported.meta, imported.library
    packed = meta.collection_def["saved_model_assets"].any_list.value
    assets = [message("meta_graph.AssetFileDef").FromString(each.value) for each in packed]
    for asset in (*meta.asset_file_def, *assets):
        path = own_asset(folder, os.path.join(folder, ASSETS, asset.filename), _OP)
        imported.assets[graph_defs.canonical(asset.tensor_info.name)] = Asset(path).asset_path
    has_state = imported.variables("variables") or meta.object_graph_def.nodes
    if meta.saver_def.restore_op_name and has_state:
        with variables_in(folder, _OP) as reader:
            library.own = {"RestoreV2": functools.partial(_restored, reader)}
            feeds = {meta.saver_def.filename_tensor_name: as_tensor(reader.path)}
            imported.load([meta.saver_def.restore_op_name], feeds)
            library.own = {}
    imported.fill_tables()
    keys = ("saved_model_main_op", "legacy_init_op")
    starts = [name for key in keys for name in meta.collection_def[key].node_list.value]
    if _INIT in meta.signature_def:
        starts = [meta.signature_def[_INIT].outputs[_INIT].name]
    imported.load(starts[:1])


def _parts(key: str, info: Any) -> dict[str, tuple[str, tf.TensorSpec]]:
    """The tensors of a signature's input, by keyword."""
    if info.name:  # the dtype of a reference is 100 more
        spec = tf.TensorSpec(shape_of(info.tensor_shape), info.dtype % 100, key)
        return {key: (info.name, spec)}
    kinds = {"indices": ([None, None], tf.int64), "values": ([None], info.dtype)}
    return {
        f"{key}_{part}": (getattr(info.coo_sparse, f"{part}_tensor_name"), tf.TensorSpec(*kind))
        for part, kind in (kinds | {"dense_shape": ([None], tf.int64)}).items()
    }


class _Pruned:
    """A part of the graph as a function. It is traced when it is first used, as it may not run."""

    def __init__(self, imported: Imported, inputs: Mapping[str, Any], fetches: Any) -> None:
        def body(*args: Tensor) -> Any:
            feeds = {name: x for (name, _), x in zip(inputs.values(), args)}
            with parsing(imported.library.folder):
                found = imported.run(nest.flatten(fetches), feeds)
            return nest.pack_sequence_as(fetches, found)

        self._specs = {key: spec for key, (_, spec) in inputs.items()}
        self._function = tf.function(body, autograph=False)
        self.structured_input_signature = ((), self._specs)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        given = dict(zip(self._specs, args)) | kwargs
        if given.keys() != self._specs.keys() or len(given) != len(args) + len(kwargs):
            raise TypeError(f"The signature takes {list(self._specs)}, but got {list(given)}.")
        tensors = [as_tensor(given[k], s.dtype, argument=k) for k, s in self._specs.items()]
        return self._function(*tensors)

    @functools.cached_property
    def _trace(self) -> ConcreteFunction:
        return self._function.get_concrete_function(*self._specs.values())

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        return getattr(self._trace, name)


def _signature(imported: Imported, described: Any) -> Callable[..., Any]:
    inputs, outputs = (
        {k: part for key in sorted(infos) for k, part in _parts(key, infos[key]).items()}
        for infos in (described.inputs, described.outputs)
    )
    return _Pruned(imported, inputs, {key: name for key, (name, _) in outputs.items()})


def missing_ops(meta: Any, folder: str) -> dict[str, list[str]]:
    """For each signature, the op types that tfmini lacks."""
    imported, found = graph_defs.opened(meta, Graph(), "", folder), {}
    for key, described in meta.signature_def.items():
        names = [info.name for info in described.outputs.values() if info.name]
        nodes = graph_defs.needed(imported.nodes, names)
        nodes = [node for node in nodes if node.op not in ("Placeholder", *graph_defs.VARIABLES)]
        found[f"signatures.{key}"] = sorted(imported.library._survey(nodes).missing)
    return found


class Loaded(AutoTrackable):
    """A SavedModel of TensorFlow 1: its `signatures`, its `variables`, and `prune`."""

    def __init__(self, meta: Any, folder: str, allow_file_ops: bool) -> None:
        imported = graph_defs.opened(meta, Graph(), "", folder, allow_file_ops)
        start(imported, folder)
        self.variables = [variable for variable, _ in imported.variables("variables")]
        self.asset_paths = [Asset(path.numpy()) for path in imported.assets.values()]
        self.tensorflow_version = meta.meta_info_def.tensorflow_version
        found = {k: _signature(imported, v) for k, v in meta.signature_def.items() if k != _INIT}
        vars(self).update(_imported=imported, signatures=types.MappingProxyType(found))

    @functools.cached_property
    def graph(self) -> Graph:
        return graph_defs.add_all(vars(self)["_imported"], None).graph

    def prune(self, feeds: object, fetches: object) -> Callable[..., Any]:
        """The function from some tensors of the graph to others. Each is given by its name."""
        tensors: Any = map(self.graph.as_graph_element, nest.flatten(feeds))
        inputs = {x.op.name: (x.name, tf.TensorSpec(x.shape, x.dtype)) for x in tensors}
        names = nest.map_structure(lambda x: getattr(x, "name", x), fetches)
        return _Pruned(vars(self)["_imported"], inputs, names)
