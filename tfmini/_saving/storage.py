"""The checkpoint file: safetensors, with a version and checksums. See docs/checkpoints.md."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import DataLossError, UnimplementedError
from tfmini._io.arrays import decode, encode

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


class Reader:
    """An open file. Whatever it gives has passed its checksum."""

    def __init__(self, file: Any, path: str, op: str) -> None:
        self._file, metadata = file, file.metadata() or {}
        if metadata.get("format") != _FORMAT:
            raise DataLossError(
                f"{op}: {path} is a safetensors file, but is damaged or no tfmini checkpoint. To "
                "use its arrays, read them with safetensors.numpy.load_file and assign them."
            )
        if int(metadata["version"]) != _VERSION:
            raise UnimplementedError(
                f"{op}: {path} has format version {metadata['version']}, and this tfmini reads "
                f"version {_VERSION}. Upgrade tfmini-jax."
            )
        if str(zlib.crc32(metadata["manifest"].encode())) != metadata["manifest_crc32"]:
            raise ValueError("its manifest fails its checksum")
        self._entries = json.loads(metadata["manifest"])
        if self._entries.keys() != set(file.keys()):
            raise ValueError("its tensors are not those of its manifest")
        self.shapes: dict[str, list[int]] = {k: e["shape"] for k, e in self._entries.items()}

    def array(self, key: str) -> np.ndarray:
        entry, stored = self._entries[key], self._file.get_tensor(key)
        if _checksum(stored) != entry["crc32"]:
            raise ValueError(f"{key} fails its checksum")
        return decode(stored, as_dtype(entry["dtype"]), entry["shape"])


@contextmanager
def reading(path: str, op: str) -> Iterator[Reader]:
    """Open a file. In the block, what Python raises on malformed data becomes a DataLossError."""
    import safetensors

    open(path, "rb").close()  # safetensors calls every failure to open "No such file"
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            yield Reader(file, path, op)
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise DataLossError(
            f"{op}: {path} is damaged or cut short ({error}). No variable was changed. Restore an "
            "earlier checkpoint, or delete this file so that the one before it is the latest."
        ) from None
