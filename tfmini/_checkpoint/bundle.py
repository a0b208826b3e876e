"""TensorFlow's checkpoint format: an index, and shards that hold the tensors' bytes."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfmini._checkpoint import table
from tfmini._checkpoint.objects import Node
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import DataLossError, OpError
from tfmini._io.messages import message, shape_fields
from tfmini._io.records import checksum

INDEX, GRAPH_KEY = ".index", "_CHECKPOINTABLE_OBJECT_GRAPH"
MALFORMED = ValueError, LookupError, TypeError, OverflowError, RecursionError, OpError, DecodeError


def shard_path(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def shards(prefix: str) -> list[str]:
    """The data files that lie beside an index, whether or not it names them."""
    return glob.glob(f"{glob.escape(prefix)}.data-{'[0-9]' * 5}-of-{'[0-9]' * 5}")


def plain(path: str, op: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe would never end
        raise DataLossError(f"{op}: {path} is not a plain file.")
    return path


def read_index(prefix: str, op: str) -> tuple[Any, dict[bytes, bytes]]:
    """Its header and its rows."""
    rows = table.parse(Path(plain(prefix + INDEX, op)).read_bytes())
    return message("BundleHeader").FromString(rows.pop(b"")), rows


def is_by_tfmini(prefix: str) -> bool | None:
    """Whether tfmini wrote the index, or None if there is none that can be read."""
    try:
        return read_index(prefix, "")[0].by_tfmini
    except (OSError, *MALFORMED):
        return None


def _signed(number: int) -> bytes:
    """An integer whose bytes sort as it does, and begin with as many ones as they are."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def key_of_part(key: bytes, extents: list[tuple[int, int]]) -> bytes:
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + key + b"\0\1" + rank + b"".join(map(_signed, itertools.chain(*extents)))


def parse_graph(text: bytes) -> list[Node]:
    nodes = [
        Node(
            {child.local_name: child.node_id for child in node.children},
            {a.name: a.checkpoint_key for a in (*node.attributes, *node.private_attributes)},
            slots=tuple((each.variable, each.name, each.slot) for each in node.slots),
        )
        for node in message("ObjectGraph").FromString(text).nodes
    ]
    if nodes[0].keys:  # the root has state, as a variable does, and we hold it as a child
        nodes.append(Node({}, nodes[0].keys))
        nodes[0] = Node(nodes[0].children | {"": len(nodes) - 1}, {})
    return nodes


def graph_text(nodes: Sequence[Node]) -> bytes:
    graph, root = message("ObjectGraph")(), nodes[0]
    if "" in root.children and (leaf := nodes[root.children[""]]).keys:
        nodes = [leaf._replace(children=root.children), *nodes[1:]]
        nodes[root.children.pop("")] = Node({}, {})
    for children, keys, is_private, slots in nodes:
        node = graph.nodes.add(
            children=[{"local_name": name, "node_id": at} for name, at in children.items()],
            slots=[{"variable": v, "name": name, "slot": slot} for v, name, slot in slots],
            has_checkpoint_values={"value": True},
        )
        for name, key in keys.items():
            listed = node.private_attributes if is_private else node.attributes
            listed.add(name=name, checkpoint_key=key)
    return graph.SerializeToString()


def index(rows: dict[bytes, bytes], shard_count: int = 1) -> bytes:
    header = message("BundleHeader")(
        num_shards=shard_count, version={"producer": 1}, by_tfmini=True
    )
    return table.serialize(rows | {b"": header.SerializeToString()})


def write(prefix: str, arrays: Iterable[tuple[str, np.ndarray]]) -> dict[bytes, bytes]:
    """Write an index and one shard, and return the index's rows."""
    rows = {}
    with open(shard_path(prefix, 0, 1), "wb") as file:
        for key, array in arrays:
            offset, lengths = file.tell(), b""
            if array.dtype.hasobject:  # the lengths are written as varints, and summed as uint32
                lengths = np.array([*map(len, array.flat)], "<u4").tobytes()
                file.write(b"".join(table.varint(len(item)) for item in array.flat))
                seal = checksum([lengths]).to_bytes(4, "little")
                data = np.frombuffer(b"".join([seal, *array.flat]), np.uint8)
            else:
                data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            file.write(data.data)
            rows[key.encode()] = message("BundleEntry")(
                dtype=as_dtype(array.dtype).as_datatype_enum,
                shape=shape_fields(array.shape),
                offset=offset,
                size=file.tell() - offset,
                crc32c=checksum([lengths, data]),
            ).SerializeToString()
    Path(prefix + INDEX).write_bytes(index(rows))
    return rows
