"""Reading what tfmini 0.2 wrote: safetensors files, listed in checkpoint.json."""

from __future__ import annotations

import functools
import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tfmini._checkpoint.keras_objects import TRAINED
from tfmini._checkpoint.objects import UNSAVED, VALUE, Node
from tfmini._checkpoint.reader import Entry, Piece, Reader
from tfmini._core.dtypes import as_dtype, string
from tfmini._core.errors import DataLossError
from tfmini._core.trackable import VARIABLE_VALUE
from tfmini._io.arrays import decode

SUFFIX, LISTING = ".safetensors", "checkpoint.json"

# The attributes in which Keras's optimizers list each kind of slot.
_LISTS = {
    "_momentums": "momentum",
    "momentums": "momentum",
    "_velocities": "velocity",
    "_velocity_hats": "velocity_hat",
    "_average_gradients": "average_gradient",
    "_model_variables_moving_average": "average",
    "_accumulated_gradients": "gradient_accumulator",
}


def listing(path: str) -> tuple[str, dict[str, float], float]:
    """The latest name, the time of each that managers keep, and that of the last one preserved."""
    fields = json.loads(Path(path).read_bytes())
    managed = dict.fromkeys(fields["expired"], 0.0) | fields["managed"]
    if any(os.path.basename(name) != name for name in (fields["latest"], *managed)):
        raise ValueError("a name is outside the directory")
    times = {name: float(time) for name, time in managed.items()}
    return fields["latest"], times, float(fields["preserved"] or 0)


def with_keras_slots(nodes: list[Node]) -> list[Node]:
    """`nodes`, with slots listed by kind. An optimizer's `_slots` has them by variables' paths."""

    def added(node: Node) -> int:
        nodes.append(node)
        return len(nodes) - 1

    variables = {node.keys.get(VARIABLE_VALUE): at for at, node in enumerate(nodes)}
    for own in [node.children for node in nodes if {"_slots", "_iterations"} <= {*node.children}]:
        groups = nodes[own["_slots"]].children
        trained = [variables.get(path + VALUE) or added(UNSAVED) for path in groups]
        own[TRAINED] = added(Node({str(i): at for i, at in enumerate(trained)}, {}))
        kinds = [nodes[group].children for group in groups.values()]
        for name, kind in _LISTS.items():
            if listed := {str(i): each[kind] for i, each in enumerate(kinds) if kind in each}:
                own[name] = added(Node(listed, {}))
    return nodes


def is_checkpoint(path: str) -> bool:
    """Whether `path` is one, and not missing or other safetensors, such as a model's weights."""
    try:
        File(path, "").close()
    except (OSError, DataLossError):
        return False
    return True


class File(Reader):
    """The header's metadata has a manifest: each tensor's dtype, shape and CRC-32."""

    def _read_index(self) -> dict[str, Entry]:
        file = self._open(self.path)
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > os.fstat(file.fileno()).st_size:
            raise ValueError("its header is longer than the file")
        header = json.loads(file.read(start - 8))
        metadata = dict(header).get("__metadata__", {})
        if "manifest" not in metadata:
            raise ValueError("it is no tfmini checkpoint; safetensors.numpy.load_file may read it")
        if str(zlib.crc32(metadata["manifest"].encode())) != metadata["manifest_crc32"]:
            raise ValueError("its manifest fails its checksum")
        manifest = json.loads(metadata["manifest"])
        entries = {}
        for key, entry in manifest.items():
            begin, end = header[key]["data_offsets"]
            piece = Piece(file, start + begin, end - begin, entry["crc32"], tuple(entry["shape"]))
            entries[key] = Entry(as_dtype(entry["dtype"]), piece.shape, [piece])
        return entries

    @staticmethod
    def _checksum(chunks: Iterable[Any]) -> int:
        return functools.reduce(lambda crc, data: zlib.crc32(data, crc), chunks, 0)

    def _strings(self, data: np.ndarray, piece: Piece) -> np.ndarray:
        self._confirm(piece, [data])
        return decode(data, string, list(piece.shape))

    @staticmethod
    def _parse_graph(text: bytes) -> list[Node]:
        return [
            Node({}, {VARIABLE_VALUE: node}) if isinstance(node, str) else Node(dict(node), {})
            for node in json.loads(text)
        ]
