"""Reading the tensors of a checkpoint, one at a time and trusting nothing."""

from __future__ import annotations

import functools
import itertools
import math
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from tfmini._checkpoint import bundle, table
from tfmini._checkpoint.bundle import GRAPH_KEY, MALFORMED, plain
from tfmini._checkpoint.objects import Node
from tfmini._core.convert import wrap
from tfmini._core.dtypes import DType, as_dtype, string, variant
from tfmini._core.errors import ArgumentError, DataLossError, NotFoundError, UnimplementedError
from tfmini._core.sizes import KnownShape
from tfmini._core.tensor import Tensor
from tfmini._io.arrays import cut
from tfmini._io.messages import message
from tfmini._io.records import checksum

_CHUNK = 1 << 18  # bytes that are summed while they are still in the processor's cache
# The bytes worth copying to let go of a file. Only on Windows is an open one in anybody's way.
_MOST_COPIED = math.inf if sys.platform == "win32" else 1 << 26


class Piece(NamedTuple):
    """The bytes of a tensor, or of the part `where` of a partitioned one."""

    file: IO[bytes]
    offset: int
    size: int
    checksum: int
    shape: KnownShape
    where: tuple[slice, ...] = ()


class Entry(NamedTuple):
    dtype: DType
    shape: KnownShape
    pieces: list[Piece]


class Reader(AbstractContextManager["Reader"]):
    """An open checkpoint, as tf.train.load_checkpoint gives it, or a SavedModel's variables."""

    _checksum = staticmethod(checksum)
    _parse_graph = staticmethod(bundle.parse_graph)

    def __init__(self, path: str, op: str) -> None:
        self.path, self.op = path, op
        self._files, self._lock = ExitStack(), threading.Lock()
        self.close = weakref.finalize(self, self._files.close)
        with self.closed_on_error(), self._parsing():
            self.entries = self._read_index()
            _check_sizes(self.entries)

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """Or a traceback that is kept, as in a notebook, would keep the files open."""
        with ExitStack() as stack:
            stack.push(self)
            yield
            stack.pop_all()

    def detach(self, keys: Iterable[str]) -> None:
        """Let go of the files, so that they can be rotated, and read `keys` from a copy instead."""
        kept = {key: self.entries[key] for key in keys}
        if sum(piece.size for entry in kept.values() for piece in entry.pieces) > _MOST_COPIED:
            return
        chunk = np.empty(_CHUNK, np.uint8)

        def copied(piece: Piece) -> Piece:
            offset = copy.tell()
            for data in self._chunks(piece, chunk):
                copy.write(data.data)
            return piece._replace(file=copy, offset=offset)

        with self._parsing(), suppress(OSError), ExitStack() as stack:  # no room: they stay open
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(_CHUNK))
            kept = {key: e._replace(pieces=[*map(copied, e.pieces)]) for key, e in kept.items()}
            copy.flush()
            self.entries |= kept
            self._files.close()
            self._files.push(stack.pop_all())

    def _read_index(self) -> dict[str, Entry]:
        header, rows = bundle.read_index(self.path, self.op)
        if header.big or header.version.min_consumer > 1:
            raise UnimplementedError(
                f"{self.op}: {self.path} is big-endian or of a later version. Save it again with "
                "TensorFlow 2 on a little-endian machine."
            )

        @functools.cache
        def shard(number: int) -> BinaryIO:
            if not os.path.exists(path := bundle.shard_path(self.path, number, header.num_shards)):
                raise ValueError(f"{path} is missing")
            return self._open(path)

        def piece(row: Any, where: tuple[slice, ...] = ()) -> Piece:
            shape = tuple(dim.size for dim in row.shape.dim)
            return Piece(shard(row.shard), row.offset, row.size, row.crc32c, shape, where)

        def part(key: bytes, extents: Any, shape: tuple[int, ...]) -> Piece:
            spans = [(e.start, e.length if e.HasField("length") else -1) for e in extents]
            where = tuple(slice(start, None if n < 0 else start + n) for start, n in spans)
            found = piece(parse(rows.pop(bundle.key_of_part(key, spans))), where)
            if found.shape != tuple(len(range(n)[s]) for n, s in zip(shape, where, strict=True)):
                raise ValueError(f"a part of {key.decode()} lies outside it")
            return found

        entries, parse = {}, message("BundleEntry").FromString
        for key in [key for key in rows if key[0]]:  # the others are parts
            row, dtype = parse(rows[key]), variant
            with suppress(ArgumentError):  # quantized, or of 8 bits and fewer: listed, but not read
                dtype = as_dtype(row.dtype)
            shape = tuple(dim.size for dim in row.shape.dim)
            pieces = [part(key, each.extent, shape) for each in row.slices] or [piece(row)]
            entries[key.decode()] = Entry(dtype, shape, pieces)
        return entries

    def _strings(self, data: np.ndarray, piece: Piece) -> np.ndarray:
        """They follow their lengths, and four bytes that are the checksum of those."""
        text = data.tobytes()
        lengths, at = table.varints(text, 0, math.prod(piece.shape))
        if at + 4 + sum(lengths) != len(text):
            raise ValueError("the lengths of its strings are wrong")
        self._confirm(piece, [np.array(lengths, "<u4").view(np.uint8), data[at:]])
        return cut(text, lengths, at + 4).reshape(piece.shape)

    def _open(self, path: str) -> BinaryIO:
        return self._files.enter_context(open(plain(path, self.op), "rb"))

    @contextmanager
    def _parsing(self, key: str = "") -> Iterator[None]:
        """In the block, what Python raises on malformed data becomes a DataLossError."""
        try:
            yield
        except (DataLossError, UnimplementedError):
            raise
        except MALFORMED as error:
            raise DataLossError(
                f"{self.op}: {self.path} is damaged or cut short ({key and f'{key}: '}{error}). No "
                "variable was changed. Copy the file from its source again, or restore an earlier "
                "checkpoint by its prefix."
            ) from None

    def _confirm(self, piece: Piece, chunks: Iterable[np.ndarray]) -> None:
        if self._checksum(chunks) != piece.checksum:
            raise ValueError("it fails its checksum")

    def _read(self, piece: Piece, start: int, into: np.ndarray) -> np.ndarray:
        with self._lock:
            piece.file.seek(piece.offset + start)
            if piece.file.readinto(into.data) != into.size:  # type: ignore[attr-defined]
                raise ValueError("the file ends early")
        return into

    def _chunks(self, piece: Piece, buffer: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, piece.size, buffer.size):
            yield self._read(piece, start, buffer[: piece.size - start])

    def verify(self) -> None:
        """Test every checksum, in little memory."""
        chunk = np.empty(_CHUNK, np.uint8)
        for key, entry in self.entries.items():
            with self._parsing(key):
                for piece in entry.pieces if entry.dtype is not variant else ():
                    if entry.dtype is string:
                        self._piece(piece, string, True)
                    else:
                        self._confirm(piece, self._chunks(piece, chunk))

    def _piece(self, piece: Piece, dtype: DType, verify: bool) -> np.ndarray:
        data = self._read(piece, 0, np.empty(piece.size, np.uint8))
        if dtype is string:
            return self._strings(data, piece)
        if verify:
            self._confirm(piece, [data])
        return data.view(dtype.numpy).reshape(piece.shape)

    def array(self, key: str, verify: bool = True) -> np.ndarray:
        dtype, shape, pieces = self.entries[key]
        if dtype is variant:
            raise UnimplementedError(
                f"{self.op}: {key} in {self.path} is a variant, such as the state of an iterator, "
                "or has another dtype that tfmini lacks."
            )
        with self._parsing(key):
            if len(pieces) == 1 and pieces[0].shape == shape:
                return self._piece(pieces[0], dtype, verify)
            whole = np.full(shape, b"" if dtype is string else 0, dtype.numpy)
            for piece in pieces:
                whole[piece.where] = self._piece(piece, dtype, verify)
            return whole

    def tensor(self, key: str, verify: bool = True) -> Tensor:
        return wrap(self.array(key, verify), self.entries[key].dtype)

    def nodes(self) -> list[Node]:
        """The saved objects. A checkpoint that goes by variables' names has none."""
        if GRAPH_KEY not in self.entries:
            return []
        with self._parsing():
            nodes = self._parse_graph(self.array(GRAPH_KEY).item())
            edges = [child for node in nodes for child in node.children.values()]
            if not (nodes and all(type(at) is int and 0 <= at < len(nodes) for at in edges)):
                raise ValueError("its object graph is malformed")
        return nodes

    def has_tensor(self, name: str) -> bool:
        return name in self.entries

    def get_tensor(self, name: str) -> Any:
        """The array under a key."""
        key = name.decode() if isinstance(name, bytes) else name
        if key not in self.entries:
            raise NotFoundError(
                f"{self.op}: {self.path} has no key {key!r}. tf.train.list_variables gives those "
                "that it has."
            )
        return self.array(key)[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: list(entry.shape) for key, entry in self.entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {key: entry.dtype for key, entry in self.entries.items()}

    def debug_string(self) -> bytes:
        lines = [f"{k} ({e.dtype.name}) {list(e.shape)}\n" for k, e in sorted(self.entries.items())]
        return "".join(lines).encode()


def _check_sizes(entries: dict[str, Entry]) -> None:
    """Nothing may claim more memory than its file has bytes, nor the bytes of another."""
    spans = []
    for key, (dtype, whole, pieces) in entries.items():
        for file, offset, size, _, shape, _ in pieces:
            count, counted = math.prod(shape), dtype in (string, variant)
            fits = count <= size if counted else count * dtype.numpy.itemsize == size
            inside = 0 <= offset <= offset + size <= os.fstat(file.fileno()).st_size
            if not (fits and inside) or min(shape, default=0) < 0:
                raise ValueError(f"{key} does not fit the bytes that the file has for it")
            spans += [(file.fileno(), offset, offset + size)] if size else []
        if math.prod(whole) != sum(math.prod(piece.shape) for piece in pieces):
            raise ValueError(f"the parts of {key} do not make up its shape")
    if any(a[0] == b[0] and a[2] > b[1] for a, b in itertools.pairwise(sorted(spans))):
        raise ValueError("two tensors claim the same bytes")
