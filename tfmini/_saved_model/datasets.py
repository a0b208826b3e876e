"""Dataset.save and load, in TensorFlow's format: shards of records, a TensorProto in each.

Every save writes a new run beside the old ones, and then turns the metadata to it.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import math
import operator
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import cramjam
import numpy as np
from google.protobuf.message import DecodeError

import tfmini as tf
from tfmini._checkpoint.table import varints
from tfmini._core.errors import DataLossError, UnimplementedError, brief, must_be
from tfmini._core.spec import TypeSpec
from tfmini._data import elements
from tfmini._data.dataset import Dataset
from tfmini._data.elements import Structure
from tfmini._io.arrays import cut
from tfmini._io.files import accessing
from tfmini._io.messages import make_ndarray, message, tensor_fields
from tfmini._io.protos import Snapshot
from tfmini._io.records import TFRecordOptions, TFRecordWriter, read_records
from tfmini._saved_model import structures

_METADATA, _SPEC, _VARIANT = "snapshot.metadata", "dataset_spec.pb", 21
_BLOCK = 2**17  # Snappy's blocks must fit TensorFlow's buffers
_OPEN_SHARDS = 256
Shard: TypeAlias = Callable[..., object] | None
Reader: TypeAlias = Callable[[Dataset], Dataset] | None


class _Snappy(TFRecordOptions):
    """Options that stand in for their own deflater. Each block follows its length."""

    pending = b""

    def _deflater(self) -> _Snappy:
        return self

    def compress(self, data: bytes) -> bytes:
        self.pending += data
        return self.flush() if len(self.pending) >= _BLOCK else b""

    def flush(self, *_: int) -> bytes:
        data, self.pending = self.pending, b""
        cuts = range(0, len(data), _BLOCK)
        blocks = [bytes(cramjam.snappy.compress_raw(data[at : at + _BLOCK])) for at in cuts]
        return b"".join(len(block).to_bytes(4) + block for block in blocks)


def _records(path: Path, compression: str) -> Iterator[bytes]:
    if compression != "SNAPPY":
        yield from read_records(path, compression)
        return
    with path.open("rb") as file, tempfile.NamedTemporaryFile() as plain:
        while size := file.read(4):
            plain.write(cramjam.snappy.decompress_raw(file.read(int.from_bytes(size))))
        plain.flush()
        yield from read_records(plain.name)


def _compression(op: str, given: str | None) -> str:
    if given not in (None, "", "NONE", "AUTO", "GZIP", "ZLIB", "SNAPPY"):
        raise must_be(op, "compression", given, '"GZIP", "SNAPPY" or None')
    return {"NONE": "", "AUTO": "SNAPPY"}.get(given or "", given or "")


def _encoded(spec: TypeSpec, value: object) -> bytes:
    parts = [tensor_fields(np.asarray(x)) for x in structures.flat_tensors(value)]
    fields: dict[str, object] = parts[0]
    if isinstance(spec, tf.SparseTensorSpec):
        boxes = [{"type_name": "tensorflow::Tensor", "tensors": [part]} for part in parts]
        fields = {"dtype": _VARIANT, "tensor_shape": {"dim": [{"size": 3}]}, "variant_val": boxes}
    elif isinstance(spec, tf.RaggedTensorSpec):
        box = {"type_name": "RaggedTensorVariant", "tensors": parts[1:] + parts[:1]}
        fields = {"dtype": _VARIANT, "variant_val": [box]}
    return message("tensor.TensorProto")(**fields).SerializeToString()


def _arrays(proto: Any) -> list[np.ndarray]:
    shape = [dim.size for dim in proto.tensor_shape.dim]
    # Strings and variants may follow all their lengths.
    packed = proto.dtype in (_VARIANT, tf.string.as_datatype_enum) and proto.tensor_content
    items: Any = cut(packed, *varints(packed, 0, math.prod(shape))) if packed else []
    if proto.dtype != _VARIANT:
        return [items.reshape(shape) if packed else make_ndarray(proto)]
    boxes = [*map(message("tensor.VariantTensorDataProto").FromString, items)] or proto.variant_val
    found = [array for box in boxes for part in box.tensors for array in _arrays(part)]
    return found if shape else found[-1:] + found[:-1]  # a ragged tensor has its values last


def _stored(spec: Structure) -> list[TypeSpec]:
    return [x for x in elements.leaves(spec) if not isinstance(x, elements.NoneTensorSpec)]


def save(dataset: Dataset, path: object, compression: str | None, shard_func: Shard) -> None:
    op, spec = "Dataset.save", dataset.element_spec
    if not tf.executing_eagerly():
        raise UnimplementedError(f"{op} runs only eagerly. Call it outside tf.function.")
    kind, specs = _compression(op, compression), _stored(spec)
    described = message("struct.StructuredValue")(**structures.encode(spec))
    rows = dataset.map(
        lambda *x: (shard_func(*x) if shard_func else 0, x if type(spec) is tuple else x[0])
    )
    types = [x.dtype.as_datatype_enum if isinstance(x, tf.TensorSpec) else _VARIANT for x in specs]
    metadata = Snapshot(run_id=str(secrets.randbits(63)), version=2, dtype=types)
    with accessing(path, op) as folder, contextlib.ExitStack() as undo:
        (run := Path(folder, metadata.run_id)).mkdir(parents=True)
        undo.callback(shutil.rmtree, run)
        with contextlib.ExitStack() as files:

            @functools.cache
            def writer(shard: int) -> TFRecordWriter:
                (place := run / f"{shard:08d}.shard").mkdir()
                options = _Snappy() if kind == "SNAPPY" else kind
                return files.enter_context(TFRecordWriter(place / "00000000.snapshot", options))

            for shard, element in rows:
                values = [x for x in elements.leaves(element) if x is not None]
                for record in map(_encoded, specs, values):
                    writer(operator.index(shard)).write(record)
                metadata.num_elements += 1
        metadata.finalized, metadata.creation_timestamp = True, time.time_ns() // 1000
        for name, proto in ((_SPEC, described), (_METADATA, metadata)):
            (run / name).write_bytes(proto.SerializeToString())
        undo.pop_all()
        for name in (_SPEC, _METADATA):
            (run / name).replace(Path(folder, name))


def load(path: object, spec: Structure, compression: str | None, reader_func: Reader) -> Dataset:
    op, kind = "Dataset.load", _compression("Dataset.load", compression)

    @contextlib.contextmanager
    def reading() -> Iterator[Path]:
        try:
            with accessing(path, op) as folder:
                yield Path(folder).absolute()
        except (DecodeError, ValueError, IndexError, cramjam.DecompressionError) as error:
            raise DataLossError(
                f"{op}: {brief(path)} is damaged, or has another `compression` or `element_spec`: "
                f"{error}"
            ) from None

    with reading() as folder:
        metadata = Snapshot.FromString((folder / _METADATA).read_bytes())
        if spec is None:
            saved = message("struct.StructuredValue").FromString((folder / _SPEC).read_bytes())
            spec = structures.decode(saved)
        if not (metadata.finalized and metadata.run_id.isalnum()):
            raise ValueError("its metadata names no finished run.")
        if len(metadata.dtype) != (width := len(_stored(spec))):
            raise ValueError(f"its elements have {len(metadata.dtype)} parts, and not {width}.")
        shards = sorted((folder / metadata.run_id).glob("*.shard"))

    def read(shard: int) -> Iterator[Structure]:
        with reading():
            for file in sorted(shards[shard].glob("*.snapshot")):
                protos = map(message("tensor.TensorProto").FromString, _records(file, kind))
                for row in zip(*[map(_arrays, protos)] * width, strict=True):
                    tensors = map(tf.constant, itertools.chain(*row))
                    yield structures.packed(spec, tensors)

    each = Dataset.range(len(shards)).map(
        lambda shard: Dataset.from_generator(read, args=[shard], output_signature=spec)
    )
    if reader_func:
        return reader_func(each)
    rows = each.interleave(lambda shard: shard, min(len(shards), _OPEN_SHARDS) or 1)
    return rows.apply(tf.data.experimental.assert_cardinality(metadata.num_elements))


def snapshot(
    dataset: Dataset, path: object, compression: str | None, reader_func: Reader, shard_func: Shard
) -> Dataset:
    kind = _compression("Dataset.snapshot", compression)
    with accessing(path, "Dataset.snapshot") as folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        own = Path(tempfile.mkdtemp(dir=folder)).absolute()
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    if not (reader_func or shard_func):
        return dataset.cache(str(own / "rows"))

    def rows() -> Dataset:
        if not (own / _METADATA).exists():
            save(dataset, own, kind, shard_func)
        return load(own, dataset.element_spec, kind, reader_func)

    return Dataset.from_generator(rows, output_signature=dataset.element_spec)
