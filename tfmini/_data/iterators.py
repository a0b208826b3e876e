"""Iterators over datasets: of tensors, eagerly and in graphs, and of NumPy arrays."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes
from tfmini._core.context import context
from tfmini._core.convert import as_tensor, wrap
from tfmini._core.errors import (
    DataLossError,
    FailedPreconditionError,
    OperatorNotAllowedInGraphError,
    OpError,
    OutOfRangeError,
    ShapeError,
)
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.trackable import Trackable
from tfmini._data import elements
from tfmini._data.caching import Cache, Origin
from tfmini._data.elements import Arrays, HandleSpec, Structure
from tfmini._data.handles import Handle, Optional
from tfmini._data.orders import Passes, is_old
from tfmini._data.replay import Replay, parsed
from tfmini._data.stages import IteratorContext, Stage, flattened
from tfmini._data.threads import Placed, in_pipeline
from tfmini._data.traced import HANDLE, array_of, on_host
from tfmini._ops.random.state import next_key

MOST_TRACED_STEPS = 5000


class Cursor:
    """One pass over a stage, for any number of threads. Its own threads end when it is dropped."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._lock = stage, threading.RLock()
        self._run = IteratorContext(next_key(), paused=[True])  # a restore may be about to come
        self._taken, self._behind, self._counts_ends = 0, 0, False
        with in_pipeline():
            self._rows = stage.rows(self._run)

    def tell(self) -> bytes:
        """How far this pass has come, and its random choices."""
        run, caches, passes = self._run, self._stage.choices(Cache), self._stage.choices(Passes)
        found = {at: run.found[each] for at, each in enumerate(caches) if each in run.found}
        calls, initial = run.replay.tell()
        more: dict[str, object] = {"found": found if run.knows_origins else None}
        more |= {"calls": calls, "initial": initial}
        more["planned"] = [run.planned.setdefault(each, each.tell()) for each in passes]
        position = [self._taken, run.key, run.starts.copy(), more]
        return json.dumps(position[:3] if self._counts_ends else position).encode()

    def seek(self, position: bytes) -> None:
        """Begin again the pass that `tell` described. `next` reads past what it had given."""
        passes = self._stage.choices(Passes)
        try:
            taken, key, starts, *rest = json.loads(position)
            (more,) = rest or [{"found": None, "calls": {}, "initial": {}}]
            starts = {place: (str(seed), int(n)) for place, (seed, n) in starts.items()}
            calls = {place: int(count) for place, count in more["calls"].items()}
            run, taken = IteratorContext(int(key), starts=starts), int(taken)
            initial = {place: [*map(parsed, texts)] for place, texts in more["initial"].items()}
            run.replay = Replay(calls, initial, is_behind=taken > 0)
            planned = [(str(seed), int(n)) for seed, n in more.get("planned", ())]
            run.planned = dict(zip(passes, planned))
            run.knows_origins = more["found"] is not None
            for at, cache in enumerate(self._stage.choices(Cache)):
                if (found := (more["found"] or {}).get(str(at), False)) is not False:
                    run.found[cache] = found and Origin.of(found)
        except (AttributeError, LookupError, OpError, OverflowError, TypeError, ValueError):
            raise DataLossError(
                "The saved position of an iterator is damaged. Restore without the iterator."
            ) from None
        with self._lock:
            self._run.close()
            self._run.replay.wait()
            for each in passes:  # other datasets may share them, as a split's parts do
                saved = run.planned.get(each)
                each.adopt(is_old(saved[0]) if saved else "planned" not in more)
            # Nothing runs before `next`, as the checkpoint's variables are not restored yet.
            self._rows = flattened(map(self._stage.rows, [run]))
            self._run, self._taken, self._behind = run, taken, taken
            self._counts_ends = not rest  # the first format counted each `next` after the last

    def _catch_up(self) -> None:
        failure = None
        while self._behind > 0:
            try:
                if next(self._rows, None) is None:
                    self._rows = iter(())
                    break
            except Exception as error:  # it took the place of an element then, too
                failure = error
            self._behind -= 1
        if self._behind > 0 and not self._counts_ends:
            raise FailedPreconditionError(
                f"The iterator was saved after {self._taken} elements, but its dataset now ends "
                f"after {self._taken - self._behind}. Build it from the same data, or restore "
                "without the iterator." + (f" Reading it raised: {failure}" if failure else "")
            )
        self._taken -= self._behind
        self._behind, self._counts_ends, self._run.replay.is_behind = 0, False, False

    def next(self) -> Arrays | None:
        with self._lock, in_pipeline():
            self._run.check()
            try:
                if self._run.paused:
                    self._run.unpause()
                if self._behind:
                    self._catch_up()
                self._taken += 1
                row = next(self._rows, None)
            except KeyboardInterrupt:  # a notebook keeps the traceback, and with it this cursor
                self._run.close()
                raise
            if row is None:
                self._rows, self._taken = iter(()), self._taken - 1
            return row

    def __del__(self) -> None:
        self._run.close()


def _next_row(cursor: Cursor) -> Arrays:
    row = cursor.next()
    if row is None:
        raise OutOfRangeError(
            "End of sequence: the iterator has no more elements. Make a new one, or use repeat()."
        )
    return row


class IteratorSpec(HandleSpec):
    """The type of an iterator, for an `input_signature`.

    >>> tf.data.IteratorSpec(tf.TensorSpec([], tf.int64)).is_compatible_with(
    ...     iter(tf.data.Dataset.range(3)))
    True
    """

    def _template(self) -> Iterator:
        return Iterator._of(HANDLE, self.element_spec)


class Iterator(Handle, Trackable):
    """What `iter(dataset)` gives. It also works in a tf.function, as an argument or made there.

    >>> numbers = iter(tf.data.Dataset.range(3))
    >>> int(next(numbers)), int(tf.function(lambda it: it.get_next() * 10)(numbers))
    (0, 10)
    """

    _specs: list[TensorSpec]
    _dtypes: list[dtypes.DType]
    _pack: Callable[..., Structure]

    def __init__(self) -> None:
        raise TypeError("Make an Iterator with iter(dataset).")

    @classmethod
    def _of(cls, handle: Tensor | TensorSpec, spec: Structure) -> Self:
        made = super()._of(handle, spec)
        made._pack, made._specs = elements.packer(spec), elements.flat_specs(spec)
        made._dtypes = [each.dtype for each in made._specs]
        return made

    def get_next(self) -> Any:
        """The next element, or OutOfRangeError."""
        return self._pack(iter(on_host("get_next", _next_row, [self._handle], self._specs)))

    def get_next_as_optional(self) -> Optional:
        """The next element in an Optional, which is empty after the last."""
        return Optional._of(self._asked("get_next", Cursor.next, dtypes.variant), self._spec)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if context.graph is not None:
            self._count_traced_step(context.graph.memo)
            return self.get_next()
        row = array_of(self._handle).item().next()
        if row is None:
            raise StopIteration
        if isinstance(row, Placed):
            return self._pack(map(Tensor, row.values))
        return self._pack(map(wrap, row, self._dtypes))

    next = __next__

    def _count_traced_step(self, memo: dict[Any, Any]) -> None:
        key = (type(self), id(self))
        memo[key] = memo.get(key, 0) + 1
        if memo[key] > MOST_TRACED_STEPS:
            raise OperatorNotAllowedInGraphError(
                f"Python has taken {MOST_TRACED_STEPS} elements from an iterator while tracing, "
                "where it never ends. Write a `for` statement, which AutoGraph converts, in place "
                "of list(...) or a comprehension, or use Dataset.reduce."
            )

    def __tf_for__(self) -> Callable[[], tuple[Tensor, Any]]:
        """For AutoGraph: a function that traces one step, as (whether there is one, element)."""
        shapes = [[n or 0 for n in spec.shape._sizes or ()] for spec in self._specs]
        zeros = [np.array(b"" if each is dtypes.string else 0, each.numpy) for each in self._dtypes]
        blank = [*map(np.full, shapes, zeros)]

        def step(cursor: Cursor) -> Arrays:
            row = cursor.next()
            return [np.array(row is not None), *(blank if row is None else row)]

        def advance() -> tuple[Tensor, Any]:
            specs = [TensorSpec([], dtypes.bool), *self._specs]
            found = iter(on_host("get_next", step, [self._handle], specs))
            return next(found), self._pack(found)

        return advance

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        return {"position": self._asked("position", Cursor.tell, dtypes.string)}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        array_of(self._handle).item().seek(array_of(restored_tensors["position"]).item())

    @functools.cached_property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self._spec)


class NumpyIterator(Trackable):
    """What `as_numpy_iterator` gives: elements of read-only arrays, with sparse ones made dense.

    >>> tf.data.Dataset.range(3).batch(2).as_numpy_iterator().next()
    array([0, 1])
    """

    def __init__(self, dataset: Any) -> None:
        self._iterator = self._track_trackable(iter(dataset), "_iterator")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return elements.map_leaves(_as_numpy, next(self._iterator))

    next = __next__

    def save(self) -> Tensor:
        """Its position as a string, for `restore`."""
        return self._iterator._serialize_to_tensors()["position"]

    def restore(self, state: Operand) -> None:
        """Go on from where `save` was called, on this or another iterator of such a dataset."""
        position = as_tensor(state, dtypes.string, op="restore", argument="state")
        if position.ndim:
            raise ShapeError(f"restore: `state` has shape {position.shape}. Pass what save gave.")
        self._iterator._restore_from_tensors({"position": position})


def _as_numpy(leaf: Any) -> object:
    if leaf is None:
        return None
    if not isinstance(leaf, Tensor):
        with in_pipeline():
            return leaf._numpy()
    view = array_of(leaf).view()
    view.flags.writeable = False
    return view[()]
