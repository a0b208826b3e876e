"""One compiled program for the calls of a piece whose None sizes keep changing.

Its arguments are padded to a power of two. If it keeps rows apart it may be smaller than a call,
and takes that a few rows at a time.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfmini._core import devices, dtypes, limits
from tfmini._core.devices import current_device
from tfmini._core.errors import InvalidArgumentError, OpError
from tfmini._core.sizes import KnownShape, Padded, Symbol, evaluated, is_known, true_sizes, unknown
from tfmini._core.values import Concrete, Origin, Value
from tfmini._engine import costs, options, xla
from tfmini._engine.choice import FORETOLD, OnNumPy, placed
from tfmini._engine.costs import Tally, TooCostly
from tfmini._engine.program import CannotCompile, Program
from tfmini._engine.settings import settings
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.padding import PaddedBuilder, is_padded

if TYPE_CHECKING:
    from tfmini._graph.plan.piece import Piece

_MOST_ROOM, _MOST_TURNS = 8, 32  # a program serves calls so many times smaller, and larger
_TURN, _FEWEST_ROWS = 120_000.0, 4  # a turn has at least so much work, as NumPy's cost, and rows
_ON_XLA = 0.1  # of NumPy's cost
# A padded call saves what Python's share costs beyond the first, or all its work beyond the second.
_PADDING, _SMALL = 300.0, 5000.0
_USEFUL = 0.9  # of a padded program's work, the rest being masks and copies
_THREADS = ThreadPoolExecutor(min(limits.cores(), 4), "tfmini turn")


class _Call(NamedTuple):
    """The axes of a call that are padded. Those of equal size are taken for one symbol."""

    axes: tuple[tuple[int, int, int], ...]  # the argument, the axis and the number of its symbol
    sizes: KnownShape  # of the symbols
    family: Hashable  # all else in its key


class Bucket:
    """A padded program."""

    def __init__(self, piece: Piece, values: Sequence[Any], call: _Call, room: KnownShape) -> None:
        sizes = [Padded(each, unknown()) for each in room]
        shapes = [list(value.shape) for value in values]
        for position, axis, number in call.axes:
            shapes[position][axis] = sizes[number]
        self.shapes, self.axes, self.room = [*map(tuple, shapes)], call.axes, room
        self.symbols = [size.true.symbols[0] for size in sizes]
        self.padded = sorted({position for position, _, _ in call.axes})
        blank = Concrete.without_data
        given = [blank(v.dtype, s) if is_padded(s) else v for v, s in zip(values, self.shapes)]
        builder = self.builder = PaddedBuilder(
            [*piece.arguments(given), _vector(room)], dict(zip(self.symbols, room))
        )
        outputs, updates = piece.emit(builder, values)
        self.results = [slot.shape for slot in outputs]
        returned = {size for shape in self.results for size in shape if isinstance(size, Padded)}
        if (
            builder.host_only
            or any(map(is_padded, self.results[len(piece.outputs) :]))
            or any(
                len(builder.factors.get(s.true, ())) > 1
                for shape in self.results
                for s in shape
                if isinstance(s, Padded)
            )
            or (returned and current_device().type != "CPU")
            or (builder.has_checks and settings.checks == "deferred")
        ):
            raise CannotCompile("the padding would leave the program")
        self.takes_turns = (
            len(room) == 1
            and not piece.writes
            and builder.keeps_rows_apart()
            and builder.sizes.isdisjoint(slot.register for slot in outputs)
            and all(slot.register is not None for slot in outputs)
            and all(
                [s for s in true_sizes(shape) if not is_known(s)] in ([], [sizes[0].true])
                for shape in (*self.results, *self.shapes)
            )
        )
        self.program = Program(builder, outputs, Origin.DATA, updates)
        executable = xla.Executable(
            self.program, current_device(), piece.programs.name, bool(piece.cells)
        )
        self.launch, self.compiled = placed(executable.launch), executable.plain

    def turns(self, sizes: KnownShape) -> list[KnownShape]:
        if not self.takes_turns:
            return [sizes]
        return [(min(self.room[0], sizes[0] - at),) for at in range(0, sizes[0], self.room[0])]

    def excess(self, sizes: KnownShape) -> float:
        """How many times more rows it computes than a call has, or infinity if it cannot serve."""
        is_inside = all(n <= room for n, room in zip(sizes, self.room))
        count = -(-sizes[0] // self.room[0]) if self.takes_turns else 1 if is_inside else math.inf
        excess = count * math.prod(self.room) / math.prod(sizes)
        return excess if excess <= _MOST_ROOM and count <= _MOST_TURNS else math.inf

    def fits(self, sizes: KnownShape) -> bool:
        turns = set(self.turns(sizes))
        is_valid = sizes in turns or self.builder.holds_at(self._at(sizes))
        return is_valid and all(self.builder.fits(self._at(each)) for each in turns)

    def _at(self, sizes: KnownShape) -> dict[Symbol, int]:
        return dict(zip(self.symbols, sizes))

    def run(self, values: list[Any], sizes: KnownShape) -> list[Any]:
        parts = self.turns(sizes)
        lists = [values] if len(parts) == 1 else [values.copy() for _ in parts]
        work = self._turn, lists, range(0, sizes[0], self.room[0]), parts
        results: Iterator[list[Any]] = map(*work)
        # A few rows at a time would leave cores idle.
        if parts[1:] and self.compiled.call and options.get_inter_op_parallelism_threads() != 1:
            with contextlib.suppress(RuntimeError):  # once the main thread has ended, no pool works
                results = _THREADS.map(*work)
        turns = list(results)
        outputs = list(turns[0])
        for position, shape in enumerate(self.results):
            if not is_padded(shape):
                continue
            true = tuple([evaluated(size, self._at(sizes)) for size in true_sizes(shape)])
            if not isinstance(first := outputs[position], Concrete):
                outputs[position] = Value(first.dtype, true)
                continue
            axis = [*map(type, shape)].index(Padded)
            whole = np.concatenate([turn[position].numpy() for turn in turns], axis)
            outputs[position] = Concrete.of(whole[*map(slice, true)], first.dtype)
        return outputs

    def _turn(self, values: list[Any], start: int, sizes: KnownShape) -> list[Any]:
        given = {p: values[p] for p in self.padded if p in self.program.inputs}
        arrays = {position: value.numpy() for position, value in given.items()}
        for position, axis, number in self.axes:
            if position in arrays:
                arrays[position] = _rows(arrays[position], axis, start, self.room[number])
        # In the caller's own list: a second one would keep large variables from being donated.
        values.append(_vector(sizes))
        try:
            for position, array in arrays.items():
                values[position] = Concrete.of(array, given[position].dtype)
            return self.launch(values)
        finally:
            values.pop()
            for position, value in given.items():
                values[position] = value


def _rows(array: np.ndarray, axis: int, start: int, count: int) -> np.ndarray:
    """The last one is repeated, so that the padding is as tame as the data."""
    return array.take(np.arange(start, start + count), axis, mode="clip")


def _vector(sizes: KnownShape) -> Concrete:
    return Concrete.of(np.array(sizes, np.int64), dtypes.int64)


def _rounded_up(sizes: Sequence[float]) -> KnownShape:
    return tuple([max(2, 1 << (math.ceil(size) - 1).bit_length()) for size in sizes])


class Buckets:
    """Those of one piece. The first is compiled as for a call that repeats, and the others once
    the calls that lack them have paid.
    """

    def __init__(self, piece: Piece) -> None:
        self.piece, self.price = piece, costs.price(piece.length)
        self.changing: set[tuple[int, int]] = set()  # arguments, each with an axis
        self.seen: dict[tuple[int, int], tuple[int, int]] = {  # the least and the greatest size
            (position, axis): (2**63, 0)
            for position, (value, need) in enumerate(zip(piece.inputs, piece.needs))
            for axis, size in enumerate(value.shape or ())
            if need < Need.KNOWN and not is_known(size) and not value.dtype.is_on_host
        }

    def _note(self, values: Sequence[Any], at_once: bool) -> None:
        """Find the axes whose sizes change. In a training step that was traced again, a length has
        changed already; a batch size may only be that of an epoch's last batch.
        """
        is_relaxed = self.piece.programs.trains and self.piece.programs.reshaped
        for (position, axis), (least, most) in self.seen.items():
            traced, shape = self.piece.inputs[position], values[position].shape
            if len(shape) == len(traced.shape or ()):
                seen = self.seen[position, axis] = min(least, shape[axis]), max(most, shape[axis])
                is_masked = at_once and traced.node and traced.node.is_sized_by_data
                if seen[0] < seen[1] or is_masked or (is_relaxed and axis):
                    self.changing.add((position, axis))

    def _call(self, values: Sequence[Any], key: tuple[object, ...]) -> _Call | None:
        axes, numbers = [], dict[int, int]()
        rest = [list(value.shape) for value in values[: len(self.piece.inputs)]]
        for position, axis in sorted(self.changing):
            if len(shape := values[position].shape) != len(self.piece.inputs[position].shape or ()):
                return None
            axes.append((position, axis, numbers.setdefault(shape[axis], len(numbers))))
            rest[position][axis] = None
        padded = {position for position, _, _ in axes}
        if not axes or 0 in numbers or any(costs.of_transfers([values[p]]) for p in padded):
            return None
        keys = [tuple(rest[i - 2]) if i - 2 in padded else each for i, each in enumerate(key)]
        return _Call(tuple(axes), tuple(numbers), (*axes, *keys))

    def meanwhile(self, values: Sequence[Any], key: tuple[Any, ...], on_numpy: OnNumPy) -> OnNumPy:
        """How to run the calls of a key until they have paid for a program of their own."""
        if not self.seen or devices.forked:
            return on_numpy
        # To follow a mask on NumPy would bring whole tensors from an accelerator.
        at_once = self.piece.sized_by_data and current_device().type != "CPU"
        self._note(values, at_once)
        fitting: dict[Bucket, bool] = {}
        call, changing, has_failed = None, 0, False

        def run(values: Any, tally: Tally) -> list[Any]:
            nonlocal call, changing, has_failed
            chosen = self.piece.programs.thread.chosen
            if self.changing and not (chosen.padded or at_once or chosen.spent >= self.price):
                return self._unpadded(on_numpy, values, tally, FORETOLD, run)
            if changing != len(self.changing):
                changing, call = len(self.changing), self._call(values, key)
            if call is None:
                if at_once and any(values[p].shape[axis] == 0 for p, axis in self.changing):
                    raise TooCostly  # there is no row to repeat, so it gets a program of its own
                return on_numpy(values, tally)
            buckets = chosen.padded.setdefault(call.family, {})
            if has_failed or None in buckets.values():
                has_failed = False
                return on_numpy(values, tally)
            sizes = call.sizes
            for new in buckets.values() - fitting.keys():
                fitting[new] = new.excess(sizes) < math.inf and new.fits(sizes)
            serving = filter(fitting.get, buckets.values())
            best = min(serving, key=lambda bucket: bucket.excess(sizes), default=None)
            tight = _rounded_up(sizes)
            if tight not in buckets and (chosen.spent >= self.price or (at_once and not best)):
                chosen.spent = 0.0
                self._add(buckets, values, call, tight)
                return run(values, tally)
            if best is None and tight in buckets:
                return on_numpy(values, tally)
            if best is None:
                return self._unpadded(on_numpy, values, tally, 1 if buckets else FORETOLD, run)
            excess, count = best.excess(sizes), len(best.turns(sizes))
            waste = _ON_XLA * best.program.cost * count * (1 - _USEFUL / excess)
            tally.add(waste + costs.LEAST * count)
            try:
                results = best.run(values, sizes)
            except InvalidArgumentError:  # a check, which the true sizes will word
                has_failed = True
                if self.piece.cells:  # whose buffers may be new
                    raise xla.Unready(lambda: None) from None
                return run(values, tally)
            chosen.spent += waste * (excess > 2 and not best.takes_turns)
            return results

        return run

    def _unpadded(
        self, on_numpy: OnNumPy, values: Any, tally: Tally, weight: float, again: OnNumPy
    ) -> list[Any]:
        """A call on NumPy, which pays towards a padded program what that would have saved."""
        chosen = self.piece.programs.thread.chosen
        tally.expect(costs.LEAST)  # or its own size has paid by now
        own = Tally(_SMALL + (self.price - chosen.spent) / weight)
        try:
            results = on_numpy(values, own)
        except TooCostly:
            chosen.spent = self.price
            return again(values, tally)
        saved = max(costs.STEP * self.piece.length - _PADDING, own.cost - _SMALL)
        saved = own.cost if chosen.paid > 1 else saved  # two sizes have their own programs
        chosen.spent = max(chosen.spent + saved * weight, 0)
        tally.cost = tally.cost if saved > 0 else own.cost
        return results

    def _add(
        self, buckets: dict[KnownShape, Bucket | None], values: Any, call: _Call, tight: KnownShape
    ) -> None:
        """The first one has room for every size so far."""
        most = {number: self.seen[position, axis][1] for position, axis, number in call.axes}
        room = _rounded_up([*most.values()])
        if buckets or math.prod(room) > _MOST_ROOM * math.prod(call.sizes):
            room = tight
        try:
            bucket = Bucket(self.piece, values, call, room)
            if bucket.takes_turns:
                enough = _rounded_up([room[0] * _TURN / (bucket.program.cost or 1)])[0]
                fewer = max(enough, _FEWEST_ROWS, tight[0] * 2 // _MOST_TURNS)
                bucket = Bucket(self.piece, values, call, (fewer,)) if fewer < room[0] else bucket
        except (CannotCompile, OpError):
            buckets[tight] = None
        else:
            buckets[room] = bucket
