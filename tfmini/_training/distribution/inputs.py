"""Distributed datasets: each element holds a batch for each replica of this process."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.spec import TensorSpec
from tfmini._data import elements, iterators
from tfmini._data.caching import Cache, Origin
from tfmini._data.dataset import Dataset, build
from tfmini._data.elements import Arrays, NoneTensorSpec
from tfmini._data.handles import Handle
from tfmini._data.options import AutoShardPolicy
from tfmini._data.orders import Passes
from tfmini._data.stages import UNKNOWN, IteratorContext, Share, Stage
from tfmini._training.distribution.group import ReplicaGroup
from tfmini._training.distribution.values import PerReplicaSpec
from tfmini._training.distribution.workers import Workers


@dataclasses.dataclass(frozen=True)
class InputContext:
    """What the function given to `distribute_datasets_from_function` is told of its worker.

    >>> tf.distribute.InputContext(num_replicas_in_sync=4).get_per_replica_batch_size(32)
    8
    """

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """`global_batch_size` over the number of replicas, which must divide it."""
        if global_batch_size % self.num_replicas_in_sync:
            raise ArgumentError(
                f"get_per_replica_batch_size: `global_batch_size` is {global_batch_size}, but must "
                f"be a multiple of the {self.num_replicas_in_sync} replicas."
            )
        return global_batch_size // self.num_replicas_in_sync


class DistributedDataset(Handle):
    """Something to iterate over, eagerly or in a tf.function, and to pass to strategy.run.

    >>> spread = tf.distribute.get_strategy().experimental_distribute_dataset(
    ...     tf.data.Dataset.range(4).batch(2))
    >>> isinstance(spread, tf.distribute.DistributedDataset), int(spread.cardinality)
    (True, 2)
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._handle, self._spec = dataset, dataset._handle, dataset._spec

    @property
    def cardinality(self) -> Any:
        """The number of steps, or tf.data's codes for infinite and unknown."""
        return self._dataset.cardinality()

    def __iter__(self) -> Any:
        return iter(self._dataset)

    def __tf_for__(self) -> Any:
        return self._dataset.__tf_for__()

    def _with_components(self, components: Sequence[object]) -> DistributedDataset:
        return DistributedDataset(self._dataset._with_components(components))


DistributedIterator = iterators.Iterator  # only its elements differ, holding PerReplica values


def distributed(group: ReplicaGroup, dataset: object, op: str, splits: bool) -> DistributedDataset:
    """With `splits`, each element is a global batch. Otherwise it is one replica's."""
    if not isinstance(dataset, Dataset):
        raise ArgumentError(f"{op}: got {brief(dataset)}, but needs a tf.data.Dataset.")
    if group.size == 1:
        return DistributedDataset(dataset)
    count, spec = len(group.devices), dataset.element_spec

    def leaf_spec(leaf: Any) -> Any:
        if isinstance(leaf, NoneTensorSpec):
            return leaf
        if elements.as_dense(leaf) is None:
            raise UnimplementedError(f"{op}: the elements hold a {leaf}. Make it dense in `map`.")
        sizes: Any = leaf.shape._sizes
        if sizes == () and splits:
            raise ShapeError(f"{op}: the elements hold a scalar, {leaf}. Call `batch` first.")
        if sizes:
            even = splits and sizes[0] is not None and sizes[0] % group.size == 0
            sizes = [sizes[0] // group.size if even else None, *sizes[1:]]
        each = TensorSpec(sizes, leaf.dtype)
        return each if count == 1 else PerReplicaSpec(*[each] * count)

    policy = dataset.options().experimental_distribute.auto_shard_policy
    by_file = policy is AutoShardPolicy.FILE
    reads_own = splits and group.workers.count > 1 and (by_file or policy is AutoShardPolicy.OFF)

    def stage(source: Stage) -> Stage:
        source = _own_parts(group, op, by_file, source) if reads_own else source
        return _stage(group, op, splits and not reads_own, elements.flat_specs(spec), source)

    return DistributedDataset(build(op, elements.map_leaves(leaf_spec, spec), stage, dataset))


def _own_parts(group: ReplicaGroup, op: str, by_file: bool, source: Stage) -> Stage:
    """Batches that this worker has to itself, each cut into a part for every replica of the job."""
    rank, count = group.workers.rank, group.workers.count

    def is_own(path: bytes) -> bool:
        # By the name alone, since the workers' threads may meet the files in any order.
        if not (numbers := re.findall(rb"\d+", os.path.basename(path))):
            raise ArgumentError(
                f"{op}: AutoShardPolicy.FILE deals files by the numbers in their names, and "
                f"{brief(path)} has none. Number them, or use AutoShardPolicy.DATA."
            )
        return sum(map(int, numbers)) % count == rank

    share = Share(f".{rank}-of-{count}", is_own) if by_file else None

    def parts(row: Arrays) -> list[Arrays]:
        if share and not share.is_used:
            raise ArgumentError(
                f"{op}: the policy is AutoShardPolicy.FILE, but the rows come from no file. "
                "Use AutoShardPolicy.DATA."
            )
        return _split(group, op, row, range(group.size))

    def items(run: IteratorContext) -> Iterator[Arrays]:
        rows = source.rows(dataclasses.replace(run, share=share))
        return itertools.chain.from_iterable(map(parts, rows))

    return Stage(UNKNOWN, items, sources=(source,))


def _as_the_chief(
    workers: Workers, op: str, splits: bool, source: Stage, run: IteratorContext
) -> IteratorContext:
    """`run` with the chief's random choices.

    Workers that split each batch take them all. Others take the order of unseeded stages, which
    they may go on to shard, and keep their own seeds and noise.
    """
    passes = [each for each in source.choices(Passes) if splits or not each.is_given]
    caches = source.choices(Cache) if splits else []
    with workers.failing_together():
        own = run.key, [each.tell() for each in passes], [each.found_by(run) for each in caches]
    notes = workers.notes("a new iterator", own)
    counts = [len(starts) + len(origins) for _, starts, origins in notes]
    if len(set(counts)) > 1:
        if not splits:
            return run
        raise ArgumentError(
            f"{op}: the workers' datasets have {counts} stages that draw, cache or have effects. "
            "Build the same one on each, or use distribute_datasets_from_function."
        )
    key, starts, origins = notes[0]
    for each, start in zip(passes, starts):
        each.seek(*start)
        run.planned.setdefault(each, each.tell())
    run.found.update(zip(caches, [origin and Origin.of(origin) for origin in origins]))
    return dataclasses.replace(run, key=key) if splits else run


def _stage(
    group: ReplicaGroup, op: str, splits: bool, specs: list[TensorSpec], source: Stage
) -> Stage:
    workers, count = group.workers, len(group.devices)

    def items(run: IteratorContext) -> Iterator[Arrays]:
        if workers.count > 1:
            run = _as_the_chief(workers, op, splits, source, run)
        rows, last = source.rows(run), None

        def step() -> Arrays | None:
            nonlocal last
            with workers.failing_together():
                taken = [row for _ in range(1 if splits else count) if (row := next(rows, None))]
                parts = _split(group, op, taken[0], group.ids) if splits and taken else taken
            # All workers go on for as long as any has data.
            if not any(workers.notes("the next batch", bool(taken))):
                return None
            last = parts[-1] if parts else last
            if len(parts) < count:
                parts += [_empty(op, specs, last)] * (count - len(parts))
            return [array for column in zip(*parts) for array in column]

        return iter(step, None)

    steps = source.count if splits or source.count < 0 else -(-source.count // count)
    return Stage(steps if splits or workers.count == 1 else UNKNOWN, items)


def _split(group: ReplicaGroup, op: str, row: Arrays, ids: range) -> list[Arrays]:
    """As in TensorFlow, the first replicas get the quotient rounded up, and the last the rest."""
    if not all(array.ndim for array in row):
        raise ShapeError(f"{op}: an element holds a scalar, which has no rows. Call `batch` first.")
    sizes = [-(-len(array) // group.size) for array in row]
    return [[a[i * size : (i + 1) * size] for a, size in zip(row, sizes)] for i in ids]


def _empty(op: str, specs: list[TensorSpec], like: Arrays | None) -> Arrays:
    shapes: Any = [a.shape for a in like] if like else [s.shape._sizes for s in specs]
    if not all(shapes):
        raise ShapeError(
            f"{op}: the data ran out before every replica had an element, and only batches can be "
            "empty. Call `batch` on the dataset."
        )
    return [
        np.zeros([0, *(size or 0 for size in shape[1:])], spec.dtype.numpy)
        for shape, spec in zip(shapes, specs)
    ]
