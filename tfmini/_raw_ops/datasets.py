"""Op types of datasets. A handle is a Dataset whose elements are flat tuples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import tfmini as tf
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._data.dataset import Dataset
from tfmini._raw_ops.ragged_variants import Rows, encoded
from tfmini._raw_ops.table import by_name, op_seed, raw_op, raw_ops, static


def _closed(function: Any, captured: Sequence[Any]) -> Callable[..., tuple[Any, ...]]:
    """A saved function takes flat arguments, and then what it closes over."""
    return lambda *given: tuple(function(*tf.nest.flatten(given), *captured))


def _single(function: object, captured: Sequence[object]) -> Callable[..., Any]:
    return lambda *given: _closed(function, captured)(*given)[0]


def _flat(dataset: Dataset) -> Dataset:
    return dataset.map(lambda *parts: tuple(tf.nest.flatten(parts)))


def _seed(*seeds: Tensor) -> int | None:
    return op_seed(*(static(seed, "the seed") for seed in seeds))


def _of_files(name: str, files: Tensor, *settings: Tensor) -> Dataset:
    *sizes, compression = (static(each, f"the settings of {name}") for each in settings)
    return _flat(getattr(tf.data, name)(files, *sizes, compression_type=compression.decode()))


@raw_op("ScanDataset")
def _scan(dataset: Dataset, state: list[Tensor], captured: list[Any], f: object) -> Dataset:
    def step(*given: object) -> tuple[Any, Any]:
        results = _closed(f, captured)(*given)
        return results[: len(state)], results[len(state) :]

    return dataset.scan(tuple(state), step)


@raw_op("InterleaveDataset", "ParallelInterleaveDatasetV4")
def _interleave(dataset: Dataset, captured: Any, cycle: Any, block: Any, *_: object, f: Any) -> Any:
    return dataset.interleave(_single(f, captured), cycle, block)


@raw_op("PaddedBatchDatasetV2")
def _padded(dataset: Dataset, size: Tensor, shapes: Any, values: Any, drop: Tensor) -> Dataset:
    known = tuple(static(shape, "`padded_shapes`") for shape in shapes)
    return dataset.padded_batch(size, known, tuple(values), drop)


@raw_op("ShuffleDatasetV3")
def _shuffle(dataset: Dataset, size: Tensor, *seeds: Any, reshuffle_each_iteration: bool) -> Any:
    return dataset.shuffle(size, _seed(*seeds[:2]), reshuffle_each_iteration)


@raw_op("GroupByWindowDataset")
def _grouped(
    dataset: Dataset, *captured: Any, key_func: Any, reduce_func: Any, window_size_func: Any
) -> Dataset:
    key, reduce, size = map(_single, (key_func, reduce_func, window_size_func), captured)
    return dataset.group_by_window(key, reduce, window_size_func=size)


@raw_op("TensorSliceDataset")
def _slices(parts: list[Any]) -> Dataset:
    rows = Dataset.from_tensor_slices(tuple(x.whole if isinstance(x, Rows) else x for x in parts))
    if not any(isinstance(x, Rows) for x in parts):
        return rows
    return rows.map(
        lambda *row: (*[encoded(y) if isinstance(x, Rows) else y for x, y in zip(parts, row)],)
    )


@raw_op("CacheDatasetV2")
def _cache(dataset: Dataset, filename: Tensor, cache: object) -> Dataset:
    if static(filename, "`filename`"):
        raise UnimplementedError("A saved function may cache a dataset only in memory.")
    return dataset.cache()


by_name("data.Dataset", "Concatenate Unbatch Take Skip Repeat Shard IgnoreErrors", "{}Dataset")
raw_ops(
    {
        "TensorDataset": lambda parts: Dataset.from_tensors(tuple(parts)),
        "RandomDataset": lambda *seeds: _flat(Dataset.random(_seed(*seeds))),
        "TextLineDataset": lambda files, how, _: _of_files("TextLineDataset", files, how),
        "TFRecordDataset": lambda files, how, _: _of_files("TFRecordDataset", files, how),
        "FixedLengthRecordDatasetV2": lambda files, header, size, footer, _, how: _of_files(
            "FixedLengthRecordDataset", files, size, header, footer, how
        ),
        "DirectedInterleaveDataset": lambda choice, xs, stop_on_empty_dataset: (
            Dataset.choose_from_datasets(xs, choice.map(lambda n: n), stop_on_empty_dataset)
        ),
        "AssertCardinalityDataset": lambda x, n: tf.data.experimental.assert_cardinality(n)(x),
        "RangeDataset": lambda start, stop, step, output_types: _flat(
            Dataset.range(start, stop, step, output_type=output_types[0])
        ),
        "ZipDataset": lambda datasets: _flat(Dataset.zip(tuple(datasets))),
        "MapDataset ParallelMapDatasetV2": lambda x, held, *_, f: x.map(_closed(f, held)),
        "FlatMapDataset": lambda x, held, f: x.flat_map(_single(f, held)),
        "FilterDataset": lambda x, held, predicate: x.filter(_single(predicate, held)),
        "TakeWhileDataset": lambda x, held, predicate: x.take_while(_single(predicate, held)),
        "BatchDatasetV2 ParallelBatchDataset": lambda x, size, *rest: x.batch(size, rest[-1]),
        "RebatchDatasetV2": lambda x, sizes, drop: x.rebatch(static(sizes, "the sizes"), drop),
        "WindowDataset": lambda x, *how: x.window(*how).map(lambda *parts: (*map(_flat, parts),)),
        "UniqueDataset": lambda x: _flat(x.map(lambda part: part).unique()),
        "PrefetchDataset OptionsDataset RewriteDataset": lambda x, *_: x,
        "DummyMemoryCache DummySeedGenerator": lambda: [None],
        "DatasetCardinality": lambda x: x.cardinality(),
        "DatasetToSingleElement": lambda x: x.get_single_element(),
        "ReduceDataset": lambda x, state, held, f: x.reduce(tuple(state), _closed(f, held)),
        "AnonymousIteratorV3": lambda: SimpleNamespace(),  # until MakeIterator gives it a dataset
        "MakeIterator": lambda x, iterator: setattr(iterator, "elements", iter(x)),
        "IteratorGetNext": lambda iterator: iterator.elements.get_next(),
        "IteratorGetNextAsOptional": lambda iterator: iterator.elements.get_next_as_optional(),
        "OptionalHasValue": lambda optional: optional.has_value(),
    }
)
