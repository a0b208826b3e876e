"""The stages that elements start from: ranges, generators and files."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType, as_dtype, string
from tfmini._core.errors import (
    ArgumentError,
    InvalidArgumentError,
    OpError,
    UnknownError,
    brief,
    must_be,
)
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._data import elements, mapping, stages
from tfmini._data.elements import Arrays, Item, NoneTensorSpec, Structure
from tfmini._data.stages import UNKNOWN, IteratorContext, Stage
from tfmini._data.threads import thread_count
from tfmini._data.traced import array_of
from tfmini._io.files import matches, path_operand
from tfmini._io.streams import as_compression
from tfmini._ops.random.state import Seeds


def counting(start: int, stop: int, step: int, dtype: DType) -> Stage:
    if step == 0:
        raise InvalidArgumentError(
            "range: `step` is 0, so it would never end. Use repeat() for that."
        )
    count = max(0, -((start - stop) // step))
    return stages.numbers(count, lambda run: iter(range(start, stop, step)), dtype)


def counter(start: int, step: int, dtype: DType) -> Stage:
    return stages.numbers(stages.INFINITE, lambda run: itertools.count(start, step), dtype)


def generator_spec(types: Structure, shapes: Structure, signature: Structure) -> Structure:
    op = "from_generator"
    if (signature is None) == (types is None) or (types is None and shapes is not None):
        raise ArgumentError(
            f"{op}: pass either `output_signature`, or `output_types` with or without "
            "`output_shapes`."
        )
    if signature is not None:
        elements.check_spec(signature, op, "output_signature")
        return signature
    dtypes = list(map(as_dtype, elements.leaves(types)))
    given = [None] * len(dtypes) if shapes is None else elements.leaves_like(types, shapes)
    if given is None:
        raise must_be(op, "output_shapes", shapes, f"nested as `output_types` is: {types}")
    return elements.with_leaves(types, list(map(TensorSpec, given, dtypes)))


def generated(
    arguments: Arrays, generator: Callable[..., Iterable[Structure]], spec: Structure
) -> Stage:
    described = list(zip(elements.paths(spec), elements.leaves(spec)))

    def yielded() -> Iterator[Structure]:
        try:
            yield from generator(*[array.copy()[()] for array in arguments])
        except OpError:
            raise
        except Exception as error:
            kind = ArgumentError if isinstance(error, TypeError | ValueError) else UnknownError
            raise kind(f"from_generator: `generator` raised {error!r}.") from error

    def row(element: Structure) -> Arrays:
        found = elements.leaves_like(spec, element)
        if found is None:
            raise ArgumentError(
                f"from_generator: `generator` yielded {brief(element)}, which is not nested as "
                f"{spec}. A list is no structure in a dataset: yield tuples and dicts."
            )
        return [a for value, each in zip(found, described) for a in _arrays(value, *each)]

    return Stage(UNKNOWN, lambda run: map(row, yielded()), exposure=stages.Exposure.EFFECTS)


def _arrays(value: Any, path: str, spec: Any) -> Arrays:
    if value is None and isinstance(spec, NoneTensorSpec):
        return []
    if isinstance(template := spec._template(), TensorSpec):
        value = _yielded_tensor(value, template.dtype, path)
    elif hasattr(spec, "_from_nested") and not isinstance(value, Composite):
        value = spec._from_nested(value)
    if isinstance(spec, NoneTensorSpec) or not spec.is_compatible_with(value):
        what = f"shape {value.shape}" if isinstance(spec, TensorSpec) else brief(value)
        raise ArgumentError(
            f"from_generator: `generator` yielded {what} for {path}, which does not fit {spec}. "
            "Write None in the signature for a size that varies."
        )
    return [array_of(tensor) for tensor in nest.flatten(value, expand_composites=True)]


def _yielded_tensor(value: object, dtype: DType, path: str) -> Tensor:
    convert = functools.partial(as_tensor, op="from_generator", argument=path)
    try:
        return convert(value, dtype, truncate=isinstance(value, np.ndarray | np.generic))
    except ArgumentError:
        # As in TensorFlow, a tensor is cast, 1.0 will do for an integer, and 1 for a bool.
        return convert(array_of(convert(value)), dtype)


def as_paths(paths: object, op: str, argument: str) -> Tensor:
    if isinstance(paths, np.ndarray | Iterator):
        paths = paths.tolist() if isinstance(paths, np.ndarray) else list(paths)
    return as_tensor(nest.map_structure(path_operand, paths), string, op=op, argument=argument)


def named(names: Arrays) -> Stage:
    return stages.listed([[np.array(name, object)] for name in names[0].flat])


def matching(patterns: Arrays, shuffle: bool | None, seed: int | None, implied: Seeds) -> Stage:
    found = matches(np, patterns[0])
    if not found.size:
        raise InvalidArgumentError(
            f"list_files: no files matched the pattern {brief(patterns[0].tolist())}. A relative "
            f"path starts from {os.getcwd()}."
        )
    files = named([found])
    return files if shuffle is False else stages.shuffle(files, files.count, seed, implied, True)


def contents(
    files: Stage,
    compression: bytes | None,
    buffer_size: int | None,
    reads: int | None,
    op: str,
    read: Callable[..., Iterator[bytes]],
    *sizes: int,
) -> Stage:
    """The records or lines of each file that `files` names."""
    kind = as_compression(compression, op)
    thread_count(reads, op, "num_parallel_reads")
    stages.at_least(-1, buffer_size or 0, op, "buffer_size")
    for least, size, argument in zip((1, 0, 0), sizes, ("record", "header", "footer")):
        stages.at_least(least, size, op, f"{argument}_bytes")

    return of_files(
        files, lambda path: read(path, kind, *sizes), lambda x: [np.array(x, object)], reads, reads
    )


def of_files(
    files: Stage,
    read: Callable[[bytes], Iterator[Item]],
    lookup: Callable[[Any], Arrays],
    cycle: int | None,
    calls: int | None,
) -> Stage:
    """The items that `read` finds in each file, but for those of other workers."""

    def one_file(row: Arrays) -> Arrays:
        path = row[0].item()

        def items(run: IteratorContext) -> Iterator[Item]:
            if run.share:
                run.share.is_used = True
            return read(path) if not run.share or run.share.has(path) else iter(())

        return [np.array(Stage(UNKNOWN, items), object)]

    each = Stage(UNKNOWN, lambda run: map(one_file, files.rows(run)))
    joined = mapping.chained(each) if cycle is None else mapping.interleaved(each, cycle, 1, calls)
    return replace(joined, lookup=lookup)
