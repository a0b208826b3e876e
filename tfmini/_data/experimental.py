"""Older spellings of Dataset's methods, and what exists only as a function for `apply`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfmini._core.devices import find_device
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Operand, Tensor
from tfmini._data import choosing, threads
from tfmini._data.dataset import Dataset, build
from tfmini._data.traced import integers, scalar

Transformation = Callable[[Dataset], Dataset]


def cardinality(dataset: Dataset) -> Tensor:
    """`dataset.cardinality()`.

    >>> int(tf.data.experimental.cardinality(tf.data.Dataset.range(5).batch(2)))
    3
    """
    if not isinstance(dataset, Dataset):
        raise ArgumentError(f"cardinality: `dataset` is {brief(dataset)}, and no tf.data.Dataset.")
    return dataset.cardinality()


def assert_cardinality(expected_cardinality: Operand) -> Transformation:
    """For `apply`: declare the number of elements, which each pass then checks.

    >>> even = tf.data.Dataset.range(4).filter(lambda n: n % 2 == 0)
    >>> len(even.apply(tf.data.experimental.assert_cardinality(2)))
    2
    """
    op = "assert_cardinality"
    (count,) = integers(op, expected_cardinality=expected_cardinality)
    return lambda dataset: build(op, dataset.element_spec, choosing.of_cardinality, dataset, count)


def Counter(start: Operand = 0, step: Operand = 1, dtype: object = int64) -> Dataset:
    """`Dataset.counter`.

    >>> int(next(iter(tf.data.experimental.Counter(5))))
    5
    """
    return Dataset.counter(start, step, dtype)


def sample_from_datasets(
    datasets: Sequence[Dataset],
    weights: Operand | Dataset | None = None,
    seed: Operand | None = None,
    stop_on_empty_dataset: bool = False,
) -> Dataset:
    """`Dataset.sample_from_datasets`.

    >>> len(list(tf.data.experimental.sample_from_datasets([tf.data.Dataset.range(2)] * 2)))
    4
    """
    return Dataset.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def dense_to_ragged_batch(
    batch_size: Operand, drop_remainder: Operand = False, row_splits_dtype: object = int64
) -> Transformation:
    """For `apply`: `Dataset.ragged_batch`.

    >>> rows = tf.data.Dataset.range(2).map(tf.range)
    >>> list(rows.apply(tf.data.experimental.dense_to_ragged_batch(2)))
    [<tf.RaggedTensor [[], [0]]>]
    """
    return lambda dataset: dataset.ragged_batch(batch_size, drop_remainder, row_splits_dtype)


def ignore_errors(log_warning: bool = False) -> Transformation:
    """For `apply`: `Dataset.ignore_errors`.

    >>> numbers = tf.data.Dataset.from_tensor_slices(["1", "x"]).map(tf.strings.to_number)
    >>> len(list(numbers.apply(tf.data.experimental.ignore_errors())))
    1
    """
    return lambda dataset: dataset.ignore_errors(log_warning)


def prefetch_to_device(device: str, buffer_size: Operand | None = None) -> Transformation:
    """For `apply`, as the last step: a thread copies the next elements to a device.

    >>> ready = tf.data.Dataset.range(2).apply(tf.data.experimental.prefetch_to_device("/CPU:0"))
    >>> next(iter(ready)).device.endswith("CPU:0")
    True

    In a tf.function, `next` takes the elements from the host, as after `prefetch`.
    """
    op = "prefetch_to_device"
    given = find_device(device), scalar(buffer_size, op, "buffer_size")
    return lambda data: build(op, data._spec, threads.prefetch_to, data, *given, data._spec)
