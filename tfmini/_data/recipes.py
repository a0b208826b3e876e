"""The pipelines of tf.data.experimental that are a few of Dataset's methods in a row."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from tfmini._core.errors import ArgumentError, brief, warn
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand
from tfmini._data import elements as parts
from tfmini._data.dataset import Dataset, build
from tfmini._data.elements import Structure
from tfmini._data.experimental import Transformation, assert_cardinality
from tfmini._data.file_datasets import TFRecordDataset
from tfmini._data.stages import AUTOTUNE, listed
from tfmini._io.examples import parse_example
from tfmini._ops.array.create import zeros


def applied(method: str) -> Callable[..., Transformation]:
    def function(*args: object, **kwargs: object) -> Transformation:
        return lambda dataset: getattr(dataset, method)(*args, **kwargs)

    function.__name__, function.__doc__ = method, f"For `apply`: `Dataset.{method}`."
    return function


def from_list(elements: Sequence[Structure], name: str | None = None) -> Dataset:
    """A dataset of these elements, whose shapes may differ."""
    op = "from_list"
    if not isinstance(elements, list) or not elements:
        raise ArgumentError(f"{op}: `elements` is {brief(elements)}, but must be a list of some.")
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
        dense = all(
            isinstance(x, TensorSpec) and x.shape.is_fully_defined() for x in parts.leaves(spec)
        )
        if not (dense and isinstance(spec, dict)) or dataset.cardinality() > cardinality:
            raise ArgumentError(
                f"pad_to_cardinality: it needs at most {cardinality} dicts of tensors of known "
                f"shapes, but the elements are {spec}. Use map, take or tf.ensure_shape."
            )
        empty = {**parts.map_leaves(lambda x: zeros(x.shape, x.dtype), spec), mask_key: False}
        rows = dataset.map(lambda x: {**x, mask_key: True}).concatenate(
            Dataset.from_tensors(empty).repeat()
        )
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
    return rows.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
