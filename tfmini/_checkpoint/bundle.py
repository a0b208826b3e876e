"""TensorFlow's checkpoint format: an index, and shards that hold the tensors' bytes."""

from __future__ import annotations

import functools
import glob
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from google_crc32c import extend

from tfmini._checkpoint import table
from tfmini._checkpoint.objects import Node
from tfmini._checkpoint.reader import MALFORMED, Entry, Piece, Reader, plain
from tfmini._core.dtypes import DType, as_dtype, variant
from tfmini._core.errors import ArgumentError, UnimplementedError
from tfmini._io.messages import message, shape_fields

INDEX = ".index"


def shard_path(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def shards(prefix: str) -> list[str]:
    """The data files that lie beside an index, whether or not it names them."""
    return glob.glob(f"{glob.escape(prefix)}.data-{'[0-9]' * 5}-of-{'[0-9]' * 5}")


def is_by_tfmini(prefix: str) -> bool | None:
    """Whether tfmini wrote the index, or None if there is none that can be read."""
    try:
        with open(plain(prefix + INDEX, ""), "rb") as file:
            return message("BundleHeader").FromString(table.parse(file.read())[b""]).by_tfmini
    except (OSError, *MALFORMED):
        return None


def _signed(number: int) -> bytes:
    """An integer whose bytes sort as it does, and begin with as many ones as they are."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def _key_of_part(key: bytes, extents: list[tuple[int, int]]) -> bytes:
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + key + b"\0\1" + rank + b"".join(map(_signed, itertools.chain(*extents)))


def _dtype(number: int) -> DType:
    try:
        return as_dtype(number)
    except ArgumentError:  # quantized, or of 8 bits and fewer: listed, but not read
        return variant


def _lengths(lengths: Iterable[int]) -> tuple[int, bytes]:
    """The checksum of strings up to where their bytes begin, and the four bytes that end there."""
    crc = extend(0, np.array(list(lengths), "<u4").tobytes())
    seal = table.masked(crc).to_bytes(4, "little")
    return extend(crc, seal), seal


class Bundle(Reader):
    """A checkpoint, or the variables of a SavedModel."""

    def _read_index(self) -> dict[str, Entry]:
        with open(plain(self.path + INDEX, self.op), "rb") as file:
            rows = table.parse(file.read())
        header = message("BundleHeader").FromString(rows.pop(b""))
        if header.big or header.version.min_consumer > 1:
            raise UnimplementedError(
                f"{self.op}: {self.path} is big-endian or of a later version. Save it again with "
                "TensorFlow 2 on a little-endian machine."
            )

        @functools.cache
        def shard(number: int) -> BinaryIO:
            path = shard_path(self.path, number, header.num_shards)
            if not os.path.exists(path):
                raise ValueError(f"{path} is missing")
            return self._open(plain(path, self.op))

        def piece(row: Any, where: tuple[slice, ...] = ()) -> Piece:
            shape = tuple(dim.size for dim in row.shape.dim)
            return Piece(shard(row.shard), row.offset, row.size, row.crc32c, shape, where)

        def part(key: bytes, extents: Any, shape: tuple[int, ...]) -> Piece:
            spans = [(e.start, e.length if e.HasField("length") else -1) for e in extents]
            where = tuple(slice(start, None if n < 0 else start + n) for start, n in spans)
            found = piece(parse(rows.pop(_key_of_part(key, spans))), where)
            if found.shape != tuple(len(range(n)[s]) for n, s in zip(shape, where, strict=True)):
                raise ValueError(f"a part of {key.decode()} lies outside it")
            return found

        entries, parse = {}, message("BundleEntry").FromString
        for key in [key for key in rows if key[0]]:  # the others are parts
            row = parse(rows[key])
            shape = tuple(dim.size for dim in row.shape.dim)
            pieces = [part(key, each.extent, shape) for each in row.slices] or [piece(row)]
            entries[key.decode()] = Entry(_dtype(row.dtype), shape, pieces)
        return entries

    def _extend(self, checksum: int, data: np.ndarray) -> int:
        return extend(checksum, data)

    def _confirm(self, checksum: int, piece: Piece) -> None:
        super()._confirm(table.masked(checksum), piece)

    def _strings(self, data: np.ndarray, piece: Piece) -> np.ndarray:
        text = data.tobytes()
        lengths, at = table.varints(text, 0, math.prod(piece.shape))
        crc, seal = _lengths(lengths)
        if text[at : at + 4] != seal or at + 4 + sum(lengths) != len(text):
            raise ValueError("the lengths of its strings are wrong")
        self._confirm(extend(crc, data[at + 4 :]), piece)
        ends = itertools.pairwise(itertools.accumulate(lengths, initial=at + 4))
        return np.array([text[start:end] for start, end in ends], object).reshape(piece.shape)

    def _parse_graph(self, text: bytes) -> list[Node]:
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
            offset, crc = file.tell(), 0
            if array.dtype.hasobject:
                crc, seal = _lengths(map(len, array.flat))
                file.write(b"".join(table.varint(len(item)) for item in array.flat) + seal)
                data = np.frombuffer(b"".join(array.flat), np.uint8)
            else:
                data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            file.write(data.data)
            rows[key.encode()] = message("BundleEntry")(
                dtype=as_dtype(array.dtype).as_datatype_enum,
                shape=shape_fields(array.shape),
                offset=offset,
                size=file.tell() - offset,
                crc32c=table.masked(extend(crc, data)),
            ).SerializeToString()
    with open(prefix + INDEX, "wb") as file:
        file.write(index(rows))
    return rows
