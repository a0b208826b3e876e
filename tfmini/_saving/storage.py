"""The checkpoint file: safetensors, with a version and checksums. See docs/checkpoints.md."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from tfmini._core.dtypes import as_dtype, string
from tfmini._core.errors import DataLossError, UnimplementedError
from tfmini._core.trackable import VARIABLE_VALUE
from tfmini._io.arrays import decode, encode
from tfmini._saving.objects import Node
from tfmini._saving.reader import Entry, Piece, Reader

SUFFIX = ".safetensors"
_FORMAT, _VERSION = "tfmini-checkpoint", 1


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)


def write(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Write a new file at `path`, and flush it to the disk."""
    import safetensors.numpy

    stored, entries = {}, {}
    for key, array in arrays.items():
        stored[key], dtype = encode(array), as_dtype(array.dtype)
        entries[key] = {"dtype": dtype.name, "shape": array.shape, "crc32": _checksum(stored[key])}
    manifest = json.dumps(entries, separators=(",", ":"))
    metadata = {
        "format": _FORMAT,
        "version": str(_VERSION),
        "manifest": manifest,
        "manifest_crc32": str(zlib.crc32(manifest.encode())),
    }
    with open(path, "wb") as file:  # safetensors would make one that only its owner can read
        mode = os.fstat(file.fileno()).st_mode
    try:
        safetensors.numpy.save_file(stored, path, metadata)
    except safetensors.SafetensorError as error:
        code = re.search(r"os error (\d+)", str(error))
        raise (
            OSError(int(code[1]), os.strerror(int(code[1]))) if code else OSError(error)
        ) from None
    if os.stat(path).st_mode != mode:
        os.chmod(path, mode)
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def is_foreign(path: str) -> bool:
    """Whether `path` holds safetensors that are no checkpoint, such as a model's weights."""
    import safetensors

    with suppress(OSError, safetensors.SafetensorError):
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
        return metadata.get("format") != _FORMAT and "manifest_crc32" not in metadata
    return False


def graph_text(nodes: Sequence[Node]) -> bytes:
    """A variable is its key. Any other object's tensors are listed among its children."""
    listed: list[str | dict[str, int]] = []
    others: list[str] = []
    for node in nodes:
        edges = {name: len(nodes) + len(others) + i for i, name in enumerate(node.keys)}
        if list(node.keys) == [VARIABLE_VALUE]:
            listed.append(node.keys[VARIABLE_VALUE])
        else:
            listed.append(node.children | edges)
            others += node.keys.values()
    return json.dumps(listed + others, separators=(",", ":")).encode()


class File(Reader):
    """A checkpoint in tfmini's own format."""

    def _read_index(self) -> dict[str, Entry]:
        import safetensors

        file = self._open(self.path)
        try:
            with safetensors.safe_open(self.path, framework="numpy") as checked:
                metadata = checked.metadata() or {}
        except safetensors.SafetensorError as error:
            raise ValueError(error) from None
        if metadata.get("format") != _FORMAT:
            raise DataLossError(
                f"{self.op}: {self.path} is a safetensors file, but is damaged or no tfmini "
                "checkpoint. To use its arrays, read them with safetensors.numpy.load_file and "
                "assign them."
            )
        if int(metadata["version"]) != _VERSION:
            raise UnimplementedError(
                f"{self.op}: {self.path} has format version {metadata['version']}, and this tfmini "
                f"reads version {_VERSION}. Upgrade tfmini-jax."
            )
        if str(zlib.crc32(metadata["manifest"].encode())) != metadata["manifest_crc32"]:
            raise ValueError("its manifest fails its checksum")
        start = 8 + int.from_bytes(file.read(8), "little")
        header, manifest = json.loads(file.read(start - 8)), json.loads(metadata["manifest"])
        if manifest.keys() != header.keys() - {"__metadata__"}:
            raise ValueError("its tensors are not those of its manifest")
        entries = {}
        for key, entry in manifest.items():
            begin, end = header[key]["data_offsets"]
            piece = Piece(file, start + begin, end - begin, entry["crc32"], tuple(entry["shape"]))
            entries[key] = Entry(as_dtype(entry["dtype"]), piece.shape, [piece])
        return entries

    def _extend(self, checksum: int, data: np.ndarray) -> int:
        return zlib.crc32(data.data, checksum)

    def _strings(self, data: np.ndarray, piece: Piece) -> np.ndarray:
        self._confirm(self._extend(0, data), piece)
        return decode(data, string, list(piece.shape))

    def _parse_graph(self, text: bytes) -> list[Node]:
        return [
            Node({}, {VARIABLE_VALUE: node}) if isinstance(node, str) else Node(dict(node), {})
            for node in json.loads(text)
        ]
