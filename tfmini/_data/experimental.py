"""tf.data.experimental: older spellings of Dataset's methods, and a few of those in a row."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from tfmini._core.devices import find_device
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError, brief, must_be, warn
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._data import choosing, threads
from tfmini._data import elements as parts
from tfmini._data.dataset import Dataset, build
from tfmini._data.elements import Structure
from tfmini._data.file_datasets import TFRecordDataset
from tfmini._data.stages import AUTOTUNE, listed
from tfmini._data.traced import integers, scalar
from tfmini._io.examples import parse_example
from tfmini._ops.array.create import zeros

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


def applied(method: str) -> Callable[..., Transformation]:
    def function(*args: object, **kwargs: object) -> Transformation:
        return lambda dataset: getattr(dataset, method)(*args, **kwargs)

    function.__name__, function.__doc__ = method, f"For `apply`: `Dataset.{method}`."
    return function


def from_list(elements: Sequence[Structure], name: str | None = None) -> Dataset:
    """A dataset of these elements, whose shapes may differ."""
    op = "from_list"
    if not isinstance(elements, list) or not elements:
        raise must_be(op, "elements", elements, "a list of some")
    items = [parts.as_element(item, op, "elements") for item in elements]
    common = functools.partial(parts.require_common_spec, op=op, what="the elements")
    spec = functools.reduce(common, map(parts.spec_of, items))
    return build(op, spec, lambda *rows: listed(list(rows)), *map(parts.tensors_of, items))


def get_structure(dataset_or_iterator: Dataset) -> Structure:
    """Its `element_spec`."""
    return dataset_or_iterator.element_spec


def enable_debug_mode() -> None:
    """It only warns: tfmini always traces the functions of a pipeline."""
    warn("enable_debug_mode has no effect. To step through a map, wrap it in tf.py_function.")


def map_and_batch(
    map_func: Callable[..., object],
    batch_size: Operand,
    num_parallel_batches: int | None = None,
    drop_remainder: Operand = False,
    num_parallel_calls: int | None = None,
) -> Transformation:
    """For `apply`: `map`, then `batch`."""
    calls = num_parallel_calls or (num_parallel_batches and AUTOTUNE)
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def parse_example_dataset(
    features: Mapping[str, object], num_parallel_calls: int = 1, deterministic: bool | None = None
) -> Transformation:
    """For `apply`: tf.io.parse_example of each batch."""
    return lambda dataset: dataset.map(lambda x: parse_example(x, features), num_parallel_calls)


def pad_to_cardinality(cardinality: int, mask_key: str = "valid") -> Transformation:
    """For `apply`, on dicts: add elements of zeros up to a count, with False under `mask_key`."""

    def padded(dataset: Dataset) -> Dataset:
        spec = dataset.element_spec
        leaves = parts.leaves(spec)
        dense = all(isinstance(x, TensorSpec) and x.shape.is_fully_defined() for x in leaves)
        if not (dense and isinstance(spec, dict)) or dataset.cardinality() > cardinality:
            raise ArgumentError(
                f"pad_to_cardinality: it needs at most {cardinality} dicts of tensors of known "
                f"shapes, but the elements are {spec}. Use map, take or tf.ensure_shape."
            )
        empty = {**parts.map_leaves(lambda x: zeros(x.shape, x.dtype), spec), mask_key: False}
        filler = Dataset.from_tensors(empty).repeat()
        rows = dataset.map(lambda x: {**x, mask_key: True}).concatenate(filler)
        # Real elements beyond the count stay, for the check to find.
        kept = rows.enumerate().take_while(lambda n, x: (n < cardinality) | x[mask_key])
        return kept.map(lambda _, x: x).apply(assert_cardinality(cardinality))

    return padded


def make_batched_features_dataset(
    file_pattern: Operand,
    batch_size: Operand,
    features: Mapping[str, object],
    reader: Callable[..., Dataset] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[object] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of the parsed Examples in some files, with their labels if there is a `label_key`."""
    if label_key and label_key not in features:
        raise ArgumentError(
            f"make_batched_features_dataset: `features` lacks `label_key` {label_key!r}."
        )
    read: Callable[..., Dataset] = reader or TFRecordDataset
    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    rows = files.interleave(lambda file: read(file, *reader_args or ()), reader_num_threads or 1)
    rows = rows.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else rows
    rows = rows if num_epochs == 1 else rows.repeat(num_epochs)
    rows = rows.batch(batch_size, drop_final_batch or num_epochs is None)
    rows = rows.apply(parse_example_dataset(features, parser_num_threads or 2))
    rows = rows.map(lambda x: (x, x.pop(label_key))) if label_key else rows
    return rows.prefetch(prefetch_buffer_size)
