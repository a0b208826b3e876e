"""tf.data.Dataset: an element spec, and a variant tensor that holds a stage."""

from __future__ import annotations

import functools
import importlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tfmini._core import dtypes, hooks
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import NUMBER, int64
from tfmini._core.errors import ArgumentError, DataLossError, brief, must_be
from tfmini._core.indices import static_index
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.trackable import Trackable
from tfmini._core.values import Concrete
from tfmini._data import (
    batching,
    caching,
    choosing,
    elements,
    grouping,
    mapping,
    orders,
    sources,
    stages,
    threads,
)
from tfmini._data.elements import DatasetSpec, Structure
from tfmini._data.handles import Handle
from tfmini._data.iterators import Cursor, Iterator, NumpyIterator
from tfmini._data.options import Options
from tfmini._data.stages import Exposure, Stage
from tfmini._data.traced import (
    HANDLE,
    CapturedFunction,
    Traced,
    array_of,
    brought_in,
    exposure_of,
    integers,
    on_host,
    scalar,
    seeds,
)
from tfmini._graph.control.tensor_array import TensorArray
from tfmini._ops.array.create import get_static_value


def from_handle(
    handle: Tensor | TensorSpec, spec: Structure, options: Options | None = None
) -> Dataset:
    made = Dataset._of(handle, spec)
    made._options = options
    return made


def build(op: str, spec: Structure, stage: Callable[..., Stage], *arguments: object) -> Dataset:
    """The dataset of `stage(*arguments)`, which gets the stage of each dataset among them."""
    if not elements.flat_specs(spec):
        raise ArgumentError(f"{op}: the elements would be {spec}, but need at least one tensor.")

    def make(*found: object) -> elements.Arrays:
        before = tuple([each for each in found if isinstance(each, Stage)])
        uses = tuple([used for each in found for used in brought_in(each)])
        seen = [each.exposure for each in found if isinstance(each, CapturedFunction)]
        made = threads.linked(stage(*found), before, uses, max([Exposure.NONE, *seen]), op)
        return [np.array(made, object)]

    given = [each._handle if isinstance(each, Dataset) else each for each in arguments]
    options = [each._options for each in arguments if isinstance(each, Dataset) and each._options]
    merged = functools.reduce(Options.merge, options) if options else None
    # For a function that makes this dataset: what reading it could show.
    exposure = Exposure.EFFECTS if stage is sources.generated else Exposure.READING
    inside = [
        exposure_of(each.graph) for each in arguments if context.graph and isinstance(each, Traced)
    ]
    handle = on_host(op, make, given, [HANDLE], max([exposure, *inside]))[0]
    result = from_handle(handle, spec, merged)
    result._sources = tuple(each for each in arguments if isinstance(each, Dataset))
    return result


def _stored() -> ModuleType:
    """The files describe their elements as SavedModels do, so that layer reads and writes them."""
    return importlib.import_module("tfmini._saved_model.datasets")


def _flag(value: object, op: str, argument: str = "drop_remainder") -> bool | Tensor | None:
    return scalar(value, op, argument, dtypes.bool)


def _require_dataset(value: object, op: str, what: str) -> Dataset:
    if not isinstance(value, Dataset):
        advice = " A list is no structure in a dataset: write a tuple." * isinstance(value, list)
        raise ArgumentError(f"{op}: {what} {brief(value)}, which is no tf.data.Dataset.{advice}")
    return value


def _several(datasets: object, op: str) -> tuple[list[Dataset], Structure]:
    """A list of datasets whose elements are alike, and a spec that covers them."""
    if not isinstance(datasets, list | tuple) or not datasets:
        raise must_be(op, "datasets", datasets, "a list of them")
    spec, *others = (_require_dataset(each, op, "`datasets` has")._spec for each in datasets)
    for other in others:
        spec = elements.require_common_spec(spec, other, op, "the datasets")
    return list(datasets), spec


def _integer_valued(op: str, argument: str, function: object, spec: Structure) -> Traced:
    traced = Traced(op, argument, function, spec)
    result = traced.result
    if not (isinstance(result, TensorSpec) and result.dtype.is_integer) or result.shape.rank:
        raise ArgumentError(f"{op}: `{argument}` must return an integer scalar, not {result}.")
    return traced


class Dataset(Handle, Trackable):
    """A lazy sequence of elements, each a tensor or tuples and dicts of tensors.

    >>> squares = tf.data.Dataset.range(5).map(lambda n: n * n).batch(2)
    >>> squares.element_spec.shape, [batch.numpy().tolist() for batch in squares]
    (TensorShape([None]), [[0, 1], [4, 9], [16]])

    Elements always keep their order, whatever `deterministic` says.
    """

    _options: Options | None = None
    _batch_size: Any  # only the result of `batch` has it, which is how Keras tells
    _state_is_optional = True

    def __init__(self, variant_tensor: object) -> None:
        raise TypeError("Make a Dataset with Dataset.from_tensor_slices, from_generator or range.")

    @staticmethod
    def from_tensors(tensors: Structure, name: str | None = None) -> Dataset:
        """A dataset of the one element `tensors`."""
        spec, row = elements.as_row(tensors, "from_tensors", "tensors")
        return build("from_tensors", spec, lambda row: stages.listed([row]), row)

    def save(
        self,
        path: object,
        compression: str | None = None,
        shard_func: Callable[..., object] | None = None,
        checkpoint_args: None = None,
    ) -> None:
        """Write the elements to a folder. What was there stays readable until all is written.

        >>> tf.data.Dataset.range(3).save("numbers", compression="GZIP")
        >>> [int(n) for n in tf.data.Dataset.load("numbers", compression="GZIP")]
        [0, 1, 2]
        """
        if checkpoint_args:
            raise ArgumentError("Dataset.save: tfmini cannot resume it. Pass no `checkpoint_args`.")
        _stored().save(self, path, compression, shard_func)

    @staticmethod
    def load(
        path: object,
        element_spec: Structure = None,
        compression: str | None = None,
        reader_func: Callable[[Dataset], Dataset] | None = None,
        wait: bool = False,
    ) -> Dataset:
        """What `save` wrote. `reader_func` gets the dataset of shards, which else take turns."""
        if wait:
            raise ArgumentError("Dataset.load: `wait` is for the tf.data service. Leave it out.")
        return _stored().load(path, element_spec, compression, reader_func)

    def snapshot(
        self,
        path: object,
        compression: str | None = "AUTO",
        reader_func: Callable[[Dataset], Dataset] | None = None,
        shard_func: Callable[..., object] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Keep the first pass on disk, until the process ends. `save` keeps it for later ones."""
        return _stored().snapshot(self, path, compression, reader_func, shard_func)

    @staticmethod
    def from_tensor_slices(tensors: Structure, name: str | None = None) -> Dataset:
        """The slices of `tensors` along their first axis."""
        op = "from_tensor_slices"
        spec, row = elements.as_row(tensors, op, "tensors")
        return build(op, grouping.sliced_spec(spec, op)[0], grouping.slicer(spec, op), row)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Structure]],
        output_types: Structure = None,
        output_shapes: Structure = None,
        args: object = None,
        output_signature: Structure = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. It is called anew for each pass, with NumPy values.

        >>> spec = tf.TensorSpec([None], tf.int32)
        >>> rows = tf.data.Dataset.from_generator(lambda: [[1], [2, 3]], output_signature=spec)
        >>> [row.numpy().tolist() for row in rows]
        [[1], [2, 3]]
        """
        op = "from_generator"
        if not callable(generator):
            wanted = "callable. Pass the function, and not the generator that it returns"
            raise must_be(op, "generator", generator, wanted)
        if args is not None and not isinstance(args, Iterable):
            raise must_be(op, "args", args, "a tuple")
        spec = sources.generator_spec(output_types, output_shapes, output_signature)
        row = [as_tensor(each, op=op, argument="args") for each in (() if args is None else args)]
        return build(op, spec, sources.generated, row, generator, spec)

    @staticmethod
    def range(*args: object, **kwargs: object) -> Dataset:
        """The numbers of Python's `range(*args)`, as int64 or else as `output_type`."""
        dtype = dtypes.as_dtype(kwargs.get("output_type", int64))
        unknown = kwargs.keys() - {"output_type", "name"}
        if not 1 <= len(args) <= 3 or unknown or dtype not in NUMBER:
            raise ArgumentError(
                f"range: got {brief(args)} and {brief(kwargs)}, but takes `stop` or `start, stop[, "
                "step]` by position, and a numeric `output_type`."
            )
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        bounds = integers("range", start=start, stop=stop, step=step)
        return build("range", TensorSpec([], dtype), sources.counting, *bounds, dtype)

    @staticmethod
    def counter(
        start: Operand = 0, step: Operand = 1, dtype: object = int64, name: str | None = None
    ) -> Dataset:
        """`start`, `start + step` and so on, for ever."""
        spec, bounds = TensorSpec([], dtype), integers("counter", start=start, step=step)
        return build("counter", spec, sources.counter, *bounds, spec.dtype)

    @staticmethod
    def random(
        seed: Operand | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Endless random int64 numbers below 2**32."""
        given = *seeds(seed, "random"), bool(rerandomize_each_iteration)
        return build("random", TensorSpec([], int64), choosing.random_numbers, *given)

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """For each number in `choice_dataset`, the next element of that one of `datasets`."""
        op = "choose_from_datasets"
        parts, spec = _several(datasets, op)
        choice = _require_dataset(choice_dataset, op, "`choice_dataset` is")._spec
        if choice != TensorSpec([], int64):
            raise ArgumentError(f"{op}: `choice_dataset` has {choice}, but needs int64 scalars.")
        return build(op, spec, choosing.chosen, choice_dataset, bool(stop_on_empty_dataset), *parts)

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: Operand | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Each element from a dataset drawn by `weights`, a vector or a dataset of vectors."""
        op = "sample_from_datasets"
        parts, spec = _several(datasets, op)
        are_fixed, draws = not isinstance(weights, Dataset), True
        if are_fixed:
            listed = [1.0] * len(parts) if weights is None else weights
            vector = as_tensor(listed, op=op, argument="weights")
            known = None if isinstance(listed, Tensor) else get_static_value(vector)
            draws = (len(parts) if known is None else int(np.count_nonzero(known))) > 1
            weights = Dataset.from_tensors(vector).repeat()
        shares = weights._spec
        if elements.as_dense(shares) is None or not shares.shape.is_compatible_with([len(parts)]):
            raise ArgumentError(f"{op}: `weights` has {shares}, but needs one for each dataset.")
        if not shares.dtype.is_floating:
            raise ArgumentError(f"{op}: `weights` are {shares.dtype.name}, but must be floats.")
        flags = bool(stop_on_empty_dataset), bool(rerandomize_each_iteration)
        given = weights, are_fixed, *seeds(seed, op, draws), *flags
        return build(op, spec, choosing.sampled, *given, *parts)

    @staticmethod
    def zip(*args: object, datasets: object = None, name: str | None = None) -> Dataset:
        """Elements of several datasets side by side, nested as those are, until one ends."""
        if bool(args) == (datasets is not None):
            raise ArgumentError("zip: pass the datasets either by position or as `datasets`.")
        nested = args[0] if len(args) == 1 else args or datasets
        parts = [_require_dataset(each, "zip", "got") for each in elements.leaves(nested)]
        spec = elements.with_leaves(nested, [each._spec for each in parts])
        return build("zip", spec, stages.zipped, *parts)

    @staticmethod
    def list_files(
        file_pattern: object,
        shuffle: Operand | None = None,
        seed: Operand | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The paths that match one or more glob patterns: shuffled, or if not then sorted."""
        op = "list_files"
        patterns = [sources.as_paths(file_pattern, op, "file_pattern")]
        shuffle = _flag(shuffle, op, "shuffle")
        order = shuffle, *seeds(seed, op, shuffle is not False)
        return build(op, TensorSpec([], dtypes.string), sources.matching, patterns, *order)

    def map(
        self,
        map_func: Callable[..., object],
        num_parallel_calls: Operand | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` of each element. It is traced once, and gets a tuple as several arguments."""
        if synchronous and num_parallel_calls is not None:
            raise ArgumentError("map: pass `synchronous` or `num_parallel_calls`, but not both.")
        function = Traced("map", "map_func", map_func, self._spec)
        calls = scalar(num_parallel_calls, "map", "num_parallel_calls")
        by_parts = elements.is_stacked_by_parts(self._spec)
        return build("map", function.result, mapping.mapped, self, function, calls, by_parts)

    def _tested(self, op: str, predicate: Callable[..., object]) -> Dataset:
        function = Traced(op, "predicate", predicate, self._spec)
        if not TensorSpec([], dtypes.bool).is_compatible_with(function.result):
            raise ArgumentError(
                f"{op}: `predicate` must return a bool scalar, but returns {function.result}. "
                "Use a comparison, tf.reduce_all or tf.reduce_any."
            )
        return build(op, self._spec, mapping.filtered, self, function, op)

    def filter(self, predicate: Callable[..., object], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        return self._tested("filter", predicate)

    def take_while(self, predicate: Callable[..., object], name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false."""
        return self._tested("take_while", predicate)

    def unique(self, name: str | None = None) -> Dataset:
        """The first of each distinct element, which is one tensor of integers or strings."""
        spec = self._spec
        if elements.as_dense(spec) is None or spec.dtype not in dtypes.INTEGER | dtypes.STRING:
            raise ArgumentError(f"unique: the elements are {spec}, and not integers or strings.")
        return build("unique", spec, choosing.unique, self)

    def scan(
        self, initial_state: Structure, scan_func: Callable[..., object], name: str | None = None
    ) -> Dataset:
        """As map, with a state: `scan_func(state, element)` gives the next state and an element.

        >>> sums = tf.data.Dataset.range(4).scan(np.int64(0), lambda s, x: (s + x, s + x))
        >>> [int(n) for n in sums]
        [0, 1, 3, 6]
        """
        row, function, _ = mapping.with_state("scan", initial_state, self._spec, scan_func)
        return build("scan", function.result[1], mapping.scanned, self, row, function)

    def rejection_resample(
        self,
        class_func: Callable[..., object],
        target_dist: Operand,
        initial_dist: Operand | None = None,
        seed: Operand | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of a class and an element, with elements dropped to reach the shares asked for."""
        op = "rejection_resample"
        class_of = _integer_valued(op, "class_func", class_func, self._spec)
        given = {"target_dist": target_dist, "initial_dist": initial_dist}
        shares = [as_tensor(x, op=op, argument=key) for key, x in given.items() if x is not None]
        known = [each for each in map(get_static_value, shares) if each is not None]
        is_known = len(known) == 2 and known[0].shape == known[1].shape and known[0].size
        mixes = not is_known or choosing.mixture(*known).untested not in (0, 1)
        spec = class_of.result, self._spec
        return build(op, spec, choosing.resampled, self, class_of, shares, *seeds(seed, op, mixes))

    def group_by_window(
        self,
        key_func: Callable[..., object],
        reduce_func: Callable[[Tensor, Dataset], Dataset],
        window_size: Operand | None = None,
        window_size_func: Callable[[Tensor], object] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements of `reduce_func(key, window)`, for windows of elements that share a key.

        >>> numbers = tf.data.Dataset.range(4)
        >>> pairs = numbers.group_by_window(lambda n: n % 2, lambda _, window: window.batch(2), 2)
        >>> [x.numpy().tolist() for x in pairs]
        [[0, 2], [1, 3]]
        """
        op, key = "group_by_window", TensorSpec([], int64)
        if (window_size is None) == (window_size_func is None):
            raise ArgumentError(f"{op}: pass either `window_size` or `window_size_func`.")
        key_of = _integer_valued(op, "key_func", key_func, self._spec)
        size_for = window_size_func or (lambda _: window_size)
        size_of = _integer_valued(op, "window_size", size_for, key)
        spec = key, DatasetSpec(self._spec)
        return build(op, spec, grouping.windows, self, key_of, size_of).flat_map(reduce_func)

    def _map_to_datasets(
        self, op: str, map_func: Callable[..., object]
    ) -> tuple[Dataset, Structure]:
        function = Traced(op, "map_func", map_func, self._spec)
        if not isinstance(function.result, DatasetSpec):
            raise ArgumentError(
                f"{op}: `map_func` must return a tf.data.Dataset, but returns {function.result}. "
                "Use map, or return Dataset.from_tensor_slices(...)."
            )
        datasets = build(op, function.result, mapping.mapped, self, function)
        return datasets, function.result.element_spec

    def flat_map(self, map_func: Callable[..., object], name: str | None = None) -> Dataset:
        """The elements of each dataset that `map_func` returns, one dataset after another."""
        datasets, spec = self._map_to_datasets("flat_map", map_func)
        return build("flat_map", spec, mapping.chained, datasets)

    def interleave(
        self,
        map_func: Callable[..., object],
        cycle_length: Operand | None = None,
        block_length: Operand | None = None,
        num_parallel_calls: Operand | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """As flat_map, but takes `block_length` elements in turn from `cycle_length` datasets.

        >>> runs = tf.data.Dataset.range(2, 5).interleave(tf.data.Dataset.range, cycle_length=2)
        >>> [int(n) for n in runs]
        [0, 0, 1, 1, 2, 0, 1, 2, 3]
        """
        op = "interleave"
        datasets, spec = self._map_to_datasets(op, map_func)
        cycle = scalar(cycle_length, op, "cycle_length")
        block = scalar(block_length, op, "block_length")
        calls = scalar(num_parallel_calls, op, "num_parallel_calls")
        return build(op, spec, mapping.interleaved, datasets, cycle, block, calls)

    def batch(
        self,
        batch_size: Operand,
        drop_remainder: Operand = False,
        num_parallel_calls: Operand | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stack elements along a new first axis, whose size is None unless `drop_remainder`."""
        (size,), drop = integers("batch", batch_size=batch_size), _flag(drop_remainder, "batch")
        calls = scalar(num_parallel_calls, "batch", "num_parallel_calls")
        spec = batching.batch_spec(self._spec, size, drop)
        made = build("batch", spec, batching.batch, self, size, drop, calls, self._spec)
        made._batch_size = as_tensor(size, hint=int64)
        return made

    def ragged_batch(
        self,
        batch_size: Operand,
        drop_remainder: Operand = False,
        row_splits_dtype: object = int64,
        name: str | None = None,
    ) -> Dataset:
        """As batch, but tensors with a size that is None become RaggedTensors.

        >>> next(iter(tf.data.Dataset.range(1, 3).map(tf.range).ragged_batch(2)))
        <tf.RaggedTensor [[0], [0, 1]]>
        """
        spec, convert = batching.as_ragged(self._spec, row_splits_dtype)
        rows = self if convert is None else self.map(convert)
        return from_handle(rows._handle, spec, self._options).batch(batch_size, drop_remainder)

    def sparse_batch(
        self, batch_size: Operand, row_shape: object, name: str | None = None
    ) -> Dataset:
        """Batch tensors of differing shapes as SparseTensors. A size of None fits the largest.

        >>> next(iter(tf.data.Dataset.range(1, 3).map(tf.range).sparse_batch(2, [5]))).shape
        TensorShape([2, 5])
        """
        return self.map(batching.as_sparse(self._spec, row_shape)).batch(batch_size)

    def rebatch(
        self, batch_size: Operand, drop_remainder: Operand = False, name: str | None = None
    ) -> Dataset:
        """As `unbatch().batch(batch_size)`. A list of sizes is gone through again and again."""
        op = "rebatch"
        sizes, drop = static_index(batch_size, op, "batch_size"), _flag(drop_remainder, op)
        stages.at_least(1, min(sizes, default=0), op, "batch_size")
        sliced, length = grouping.sliced_spec(self._spec, op)
        even = len(set(sizes)) == 1 and (drop is True or bool(length and length % sizes[0] == 0))
        spec = batching.batch_spec(sliced, sizes[0], even)
        return build(op, spec, grouping.rebatched, self, sizes, drop, self._spec)

    def padded_batch(
        self,
        batch_size: Operand,
        padded_shapes: Structure = None,
        padding_values: Structure = None,
        drop_remainder: Operand = False,
        name: str | None = None,
    ) -> Dataset:
        """As batch, after padding to `padded_shapes`, where None means the longest in the batch.

        >>> rows = tf.data.Dataset.range(1, 3).map(tf.range)
        >>> next(iter(rows.padded_batch(2, padding_values=-1))).numpy().tolist()
        [[0, -1], [0, 1]]
        """
        op = "padded_batch"
        (size,), drop = integers(op, batch_size=batch_size), _flag(drop_remainder, op)
        padding = batching.Padding(op, self._spec, padded_shapes, padding_values)
        spec = batching.batch_spec(padding.spec, size, drop)
        return build(op, spec, batching.padded_batch, self, size, drop, padding.tensors, padding)

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., object],
        bucket_boundaries: Operand,
        bucket_batch_sizes: Operand,
        padded_shapes: Structure = None,
        padding_values: Structure = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: Operand = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements of like length. A boundary is the least length of a bucket.

        >>> rows = tf.data.Dataset.range(1, 5).map(tf.range)
        >>> [tuple(x.shape) for x in rows.bucket_by_sequence_length(tf.size, [3], [2, 2])]
        [(2, 2), (2, 4)]
        """
        op, spec, padding, tensors = "bucket_by_sequence_length", self._spec, None, []
        length = Traced(op, "element_length_func", element_length_func, spec)
        bounded = pad_to_bucket_boundary and not no_padding
        buckets = grouping.Buckets(bucket_boundaries, bucket_batch_sizes, length.result, bounded)
        if not no_padding:
            padding = batching.Padding(op, spec, padded_shapes, padding_values)
            spec, tensors = padding.spec, padding.tensors
        given = self, length, _flag(drop_remainder, op), tensors, buckets, padding, spec
        return build(op, batching.batch_spec(spec, None, False), grouping.bucketed, *given)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The slices of each element along its first axis."""
        spec, length = grouping.sliced_spec(self._spec, "unbatch")
        return build("unbatch", spec, grouping.unbatch, self, self._spec, length)

    def window(
        self,
        size: Operand,
        shift: Operand | None = None,
        stride: Operand = 1,
        drop_remainder: Operand = False,
        name: str | None = None,
    ) -> Dataset:
        """Windows that start `shift` apart: for each component, a dataset of `size` elements.

        >>> windows = tf.data.Dataset.range(4).window(3, shift=1, drop_remainder=True)
        >>> [x.numpy().tolist() for x in windows.flat_map(lambda window: window.batch(3))]
        [[0, 1, 2], [1, 2, 3]]
        """
        steps = integers("window", size=size, shift=size if shift is None else shift, stride=stride)
        drop = _flag(drop_remainder, "window")
        spec = elements.map_leaves(
            lambda leaf: DatasetSpec(leaf) if elements.flat_specs(leaf) else leaf, self._spec
        )
        return build("window", spec, stages.window, self, *steps, drop, self._spec)

    def shuffle(
        self,
        buffer_size: Operand,
        seed: Operand | None = None,
        reshuffle_each_iteration: Operand = True,
        name: str | None = None,
    ) -> Dataset:
        """Draw each element at random from the next `buffer_size`."""
        op = "shuffle"
        (size,), asked = integers(op, buffer_size=buffer_size), reshuffle_each_iteration
        again = asked is None or _flag(asked, op, "reshuffle_each_iteration")
        return build(op, self._spec, stages.shuffle, self, size, *seeds(seed, op), again)

    def _then(self, op: str, stage: Callable[..., Stage], **arguments: object) -> Dataset:
        return build(op, self._spec, stage, self, *integers(op, **arguments))

    def repeat(self, count: Operand | None = None, name: str | None = None) -> Dataset:
        """All elements `count` times over, or with None or -1 for ever."""
        return self._then("repeat", stages.repeat, count=-1 if count is None else count)

    def take(self, count: Operand, name: str | None = None) -> Dataset:
        """The first `count` elements, or with -1 all."""
        return self._then("take", stages.take, count=count)

    def skip(self, count: Operand, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or with -1 none."""
        return self._then("skip", stages.skip, count=count)

    def shard(self, num_shards: Operand, index: Operand, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, starting at `index`."""
        return self._then("shard", stages.shard, num_shards=num_shards, index=index)

    def prefetch(self, buffer_size: Operand | None, name: str | None = None) -> Dataset:
        """Have a thread keep up to `buffer_size` elements ready."""
        size = scalar(buffer_size, "prefetch", "buffer_size")
        return build("prefetch", self._spec, threads.prefetch, self, size)

    def cache(self, filename: object = "", name: str | None = None) -> Dataset:
        """Keep the first whole pass, in memory or in a file of tfmini's own format."""
        op = "cache"
        path = scalar(sources.as_paths(filename, op, "filename"), op, "filename", dtypes.string)
        return build(op, self._spec, caching.cache, self, path, self._spec)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, and then those of `dataset`."""
        op = "concatenate"
        other = _require_dataset(dataset, op, "`dataset` is")._spec
        spec = elements.require_common_spec(self._spec, other, op, "the datasets")
        return build(op, spec, stages.concatenate, self, dataset)

    def enumerate(self, start: Operand = 0, name: str | None = None) -> Dataset:
        """Pairs of an int64 that counts from `start` and an element."""
        numbers = Dataset.range(*integers("enumerate", start=start), stages.MOST)
        return Dataset.zip(numbers.repeat(), self)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leave out each element that raises an OpError, and the rest of a damaged file."""
        return build("ignore_errors", self._spec, stages.ignore_errors, self, bool(log_warning))

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func(self)`, for use in a chain."""
        made = transformation_func(self)
        return _require_dataset(made, "apply", "`transformation_func` returned")

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same elements, with these options over any that were set before."""
        return from_handle(self._handle, self._spec, self.options().merge(options))

    def options(self) -> Options:
        """A copy of the options of this dataset and of those before it."""
        return Options().merge(self._options or Options())

    def get_single_element(self, name: str | None = None) -> Any:
        """The element of a dataset that has exactly one."""
        return self._element("get_single_element", mapping.single, self._spec)

    def reduce(
        self, initial_state: Structure, reduce_func: Callable[..., object], name: str | None = None
    ) -> Any:
        """Fold the elements into a state, with `reduce_func(state, element)`.

        >>> int(tf.data.Dataset.range(5).reduce(np.int64(0), tf.add))
        10
        """
        if any(isinstance(leaf, TensorArray) for leaf in elements.leaves(initial_state)):
            return mapping.reduced_by_a_loop(self, initial_state, reduce_func)
        row, function, spec = mapping.with_state("reduce", initial_state, self._spec, reduce_func)
        return self._element("reduce", mapping.reduced, spec, row, function)

    def cardinality(self) -> Tensor:
        """The number of elements, or INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return self._asked("cardinality", Stage.cardinality, int64)

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator of read-only NumPy arrays, nested as the elements are."""
        if context.graph is not None:
            raise RuntimeError("as_numpy_iterator: a traced function cannot. Iterate the dataset.")
        if any(spec.dtype is dtypes.variant for spec in elements.flat_specs(self._spec)):
            raise ArgumentError(
                "as_numpy_iterator: the elements hold datasets. Use flat_map first."
            )
        return NumpyIterator(self)

    def __iter__(self) -> Iterator:
        made = Iterator._of(self._asked("iter", Cursor, dtypes.variant), self._spec)
        made._sources = (self,)
        return made

    def __tf_for__(self) -> Callable[[], tuple[Tensor, Any]]:
        return self.__iter__().__tf_for__()

    def __len__(self) -> int:
        if not isinstance(self._handle._value, Concrete):
            raise TypeError("A traced dataset has no len. Use dataset.cardinality().")
        return array_of(self._handle).item().length()

    def _traced_len(self) -> Tensor:
        """What AutoGraph makes of `len`."""
        return self._asked("len", Stage.length, int64)

    def __bool__(self) -> bool:
        return True

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self._spec, self._handle.shape)

    def _with_components(self, components: Sequence[Any]) -> Dataset:
        return from_handle(components[0], self._spec, self._options)

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        """What decides the order of its next epoch."""
        if not isinstance(self._handle._value, Concrete):
            return {}
        starts = [each.tell() for each in array_of(self._handle).item().all_passes()]
        return {"epochs": as_tensor(json.dumps(starts))} if starts else {}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        own = (stage := array_of(self._handle).item()).all_passes()
        try:
            saved = [(str(s), int(n)) for s, n in json.loads(restored_tensors["epochs"].numpy())]
        except (OverflowError, TypeError, ValueError):
            raise DataLossError(
                "The saved order of a dataset is damaged. Restore without the dataset."
            ) from None
        if len(saved) != len(own):
            raise ArgumentError(
                f"The saved dataset had {len(saved)} stages that shuffle or sample, and this one "
                f"has {len(own)}. Restore without the dataset."
            )
        for passes, state in zip(own, saved):
            passes.seek(*state)
        for passes in {*stage.choices(orders.Passes)} - {*own}:
            passes.adopt(all(orders.is_old(seed) for seed, _ in saved))

    def _repr_html_(self) -> str | None:
        return hooks.html(self)
