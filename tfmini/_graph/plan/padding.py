"""Building one program for many sizes: some axes have room for more rows than a call has.

Each op's rule runs on the true sizes too, as polynomials, and its `rows` tell what keeps the
padding from showing. The program's last argument holds the true value of each symbol.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tfmini._core.dtypes import SHAPE_OF
from tfmini._core.errors import OpError, Source
from tfmini._core.op import Array, Attrs, Fault, Op, as_list
from tfmini._core.rows import Axes, Rows
from tfmini._core.sizes import (
    Padded,
    Poly,
    Size,
    Sizes,
    Symbol,
    evaluated,
    exact_quotient,
    is_known,
    true_sizes,
)
from tfmini._core.values import Value
from tfmini._engine import checks
from tfmini._engine.program import Builder, CannotCompile, Frame, Slot, is_size_like
from tfmini._engine.settings import settings


def is_padded(sizes: Iterable[object]) -> bool:
    return Padded in map(type, sizes)


def _holds_sizes(slot: Slot) -> bool:
    """Whether it has padded sizes for the compiler, and the true ones in its register."""
    return slot.known is not None and slot.register is not None


def _with_sizes(attrs: Attrs, op: Op, convert: Callable[[Sizes], Sizes]) -> Attrs:
    return attrs | {name: convert(attrs[name]) for name in op.indices}


def _merged(factors: Iterable[Size]) -> list[Size]:
    """Known sizes join the one before, whose true rows then still come first."""
    found: list[Size] = []
    for factor in factors:
        if is_known(factor) and found:
            found[-1] *= factor
        elif factor != 1:
            found.append(factor)
    return found


class _Inference(NamedTuple):
    """What a rule gave for polynomials."""

    op: Op
    operands: Sequence[Value]
    attrs: Attrs
    results: Sequence[Value]

    def holds_at(self, symbols: Mapping[Symbol, int]) -> bool:
        def at(shape: Any) -> Sizes:
            return tuple([evaluated(size, symbols) for size in shape])

        operands = [Value(value.dtype, at(value.shape)) for value in self.operands]
        try:
            found = self.op.infer(operands, _with_sizes(self.attrs, self.op, at), True)
        except OpError:
            return False
        return [each.shape for each in as_list(found)] == [at(each.shape) for each in self.results]


class PaddedBuilder(Builder):
    """`room` has the padded value of each symbol. What would show the padding cannot compile."""

    def __init__(self, arguments: Sequence[Value], room: Mapping[Symbol, int]) -> None:
        super().__init__(arguments)
        self.depth = 1  # so that no check is left to the host
        self.room, self.symbols = room, self.arguments[-1]
        # The axes that each padded size was flattened from. With one, its true rows come first.
        self.factors: dict[Poly, list[Size]] = {Poly({(s,): 1}): [Poly({(s,): 1})] for s in room}
        self.inferences: dict[Hashable, _Inference] = {}
        self.sizes = {self.symbols.register}  # the registers that tell how many rows there are

    def fits(self, symbols: Mapping[Symbol, int]) -> bool:
        """Whether the program serves these true sizes."""
        inside = (0 < evaluated(s, symbols) <= evaluated(s, self.room) for s in self.factors)
        return all(inside) and self.holds_at(symbols)

    def holds_at(self, symbols: Mapping[Symbol, int]) -> bool:
        """Whether every rule gives at these true sizes what it gave for the polynomials."""
        return all(each.holds_at(symbols) for each in self.inferences.values())

    def keeps_rows_apart(self) -> bool:
        """Whether nothing so far has depended on the number of the rows, or on their places."""
        return self.sizes.isdisjoint(self.block.last_use)

    def _padded(self, size: Size) -> int:
        if is_known(size):
            return int(size)
        if not self.room.keys() >= set(size.symbols):
            raise CannotCompile("a size is no polynomial")
        return Padded(evaluated(size, self.room), size)

    def infer(self, op: Op, operands: Sequence[Slot], attrs: Attrs) -> list[Value]:
        results = super().infer(op, operands, attrs)
        given = [*(slot.shape for slot in operands), *(attrs[name] for name in op.indices)]
        if not any(map(is_padded, given)):
            return results
        values = [Value(slot.dtype, true_sizes(slot.shape)) for slot in operands]
        true_attrs = _with_sizes(attrs, op, true_sizes)
        found = as_list(op.infer(values, true_attrs, True))
        key = op, *[value.key for value in values], *true_attrs.items()
        self.inferences[key] = _Inference(op, values, true_attrs, found)
        padded = [Value(r.dtype, r.shape and tuple(map(self._padded, r.shape))) for r in found]
        if [each.shape for each in padded] != [each.shape for each in results]:
            raise CannotCompile(f"the shape of {op.name} is no polynomial")
        for operand, result in zip(values, found) if op.kernel is None else ():
            self._regroup(operand.shape or (), result.shape or ())
        for size in (size for each in found for size in each.shape or () if not is_known(size)):
            self.factors.setdefault(size, [size])
        return padded

    def _factors_of(self, shape: Sizes) -> list[Size]:
        return [
            f
            for size in shape
            for f in ([size] if is_known(size) else self.factors.get(size, [size]))
        ]

    def _regroup(self, old: Sizes, new: Sizes) -> None:
        """Follow the rows through a reshape."""
        left = _merged(self._factors_of(old))
        for size in new if old != new else ():
            taken, rest = list[Size](), size
            while rest != 1 and left:
                part = exact_quotient(left[0], rest)
                if part is not None and is_known(part):
                    taken, rest, left[:1] = [*taken, rest], 1, [part] * (part != 1)
                else:
                    rest = exact_quotient(rest, left[0]) or 0
                    taken.append(left.pop(0))
            taken = _merged(taken)
            if rest != 1 or (not is_known(size) and self.factors.setdefault(size, taken) != taken):
                raise CannotCompile("a reshape moves padding among the rows")

    def emit(
        self,
        op: Op,
        operands: Sequence[Slot],
        attrs: Attrs,
        results: Sequence[Value],
        fold: bool = False,
        source: Source | None = None,
    ) -> list[Slot]:
        if op.effect and op.kernel:
            raise CannotCompile("a call that fails runs again, and would repeat an effect")
        if op.kernel and (sizes := self._as_sizes(op, operands, attrs, results)):
            return sizes
        is_sized = any(is_padded(attrs[name]) for name in op.indices)
        if not (is_sized or any(is_padded(slot.shape) for slot in operands)):
            return super().emit(op, operands, attrs, results, fold, source)
        if op.kernel is None and op.check_for(operands) is None:
            return [operand.viewed(result.shape) for operand, result in zip(operands, results)]
        values = [Value(slot.dtype, true_sizes(slot.shape)) for slot in operands]
        rows = op.rows and op.rows(*values, **_with_sizes(attrs, op, true_sizes))
        if rows is None or (is_sized and not rows.sized) or any(_among(operands, rows.whole)):
            raise CannotCompile(f"{op.name} mixes the rows")
        if settings.checks and op.check_for(operands):
            self._check(op, operands, attrs, rows)
        if rows.measured:
            return [self._measured(op, operands, attrs, *results)]
        operands = self._before(rows, list(operands), results)
        slots = self.emit_kernel(op, operands, attrs, results, fold, source)
        return [self._after(rows, operands, slot) for slot in slots]

    def _as_sizes(
        self, op: Op, operands: Sequence[Slot], attrs: Attrs, results: Sequence[Value]
    ) -> list[Slot]:
        """The results, if they are polynomials in the true sizes."""
        shape_only = [op.operand(i)[1] is SHAPE_OF for i in range(len(operands))]
        pairs = list(zip(operands, shape_only))
        if not (
            op.elements
            and any(is_padded(x.shape) if unread else _holds_sizes(x) for x, unread in pairs)
            and all(
                unread or (x.known is not None and not is_padded(x.shape)) for x, unread in pairs
            )
            and all(
                r.dtype.is_integer and is_size_like(r) and not is_padded(r.known_shape)
                for r in results
            )
            and not any(is_padded(attrs[name]) for name in op.indices)
        ):
            return []
        given = [
            Value(x.dtype, true_sizes(x.shape))
            if unread
            else np.array(true_sizes(x.known.ravel().tolist()), object).reshape(x.shape)
            for x, unread in pairs
        ]
        if (found := op.elements(np, *given, **attrs)) is None:
            return []
        sizes = [np.array(each, object).ravel().tolist() for each in as_list(found)]
        symbols = {s for each in sizes for size in each if not is_known(size) for s in size.symbols}
        return [*map(self._sizes, sizes, results)] if symbols <= self.room.keys() else []

    def _sizes(self, sizes: list[Size], like: Value) -> Slot:
        known = np.array([*map(self._padded, sizes)], object).reshape(like.known_shape)
        if not is_padded(known.flat):
            return Slot(like.dtype, like.shape, known=known.astype(like.dtype.numpy))
        slot = self._step(like, [], lambda frame: [self._true(frame, size) for size in sizes])
        slot.known = known
        self.sizes.add(slot.register)
        return slot

    def _step(self, like: Value, reads: Sequence[Slot], compute: Callable[[Frame], Array]) -> Slot:
        slot = self.fresh(like)

        def step(frame: Frame) -> None:
            frame.set(
                slot, jnp.asarray(compute(frame)).astype(slot.dtype.numpy).reshape(slot.shape)
            )

        self.block.add(step, reads)
        return slot

    def _changed(self, slot: Slot, change: Callable[[Frame, Array], Array]) -> Slot:
        return self._step(slot, [slot, self.symbols], lambda frame: change(frame, frame.get(slot)))

    def _true(self, frame: Frame, size: Size) -> Array:
        (size,), values = true_sizes([size]), frame.get(self.symbols)
        return (
            size
            if is_known(size)
            else evaluated(size, {s: values[i] for i, s in enumerate(self.room)})
        )

    def _places(self, frame: Frame, shape: Sizes) -> list[tuple[Array, Array, int]]:
        """For each factor of a shape, a grid of its places, its true size and its padded one."""
        factors = self._factors_of(true_sizes(shape))
        grids = jnp.indices([*map(self._padded, factors)], np.int64, sparse=True)
        return [(at, self._true(frame, f), self._padded(f)) for at, f in zip(grids, factors)]

    def _check(self, op: Op, operands: Sequence[Slot], attrs: Attrs, rows: Rows) -> None:
        """Check the true sizes, and copies of true rows. Only a second run words a failure."""
        assert op.check is not None
        find, reads = op.check.find, op.check.reads
        counted = [
            *rows.ordered,
            *true_sizes(operands[0].shape[rows.indexed :][:1] if rows.indexed is not None else ()),
        ]

        def measures(frame: Frame, slot: Slot) -> Value:
            sizes = zip(slot.shape, true_sizes(slot.shape))
            return Value(
                slot.dtype, tuple([self._true(frame, n) if n in counted else m for m, n in sizes])
            )

        def copies(frame: Frame, slot: Slot) -> Array:
            array = frame.get(slot)
            for axis in (axis for axis, size in enumerate(slot.shape) if isinstance(size, Padded)):
                places = self._places(frame, slot.shape[axis : axis + 1])
                nearest = _raveled([(jnp.minimum(at, n - 1), room) for at, n, room in places])
                array = jnp.take(array, nearest, axis, mode="clip")
            return array

        def step(frame: Frame) -> None:
            seen = [(copies if i in reads else measures)(frame, x) for i, x in enumerate(operands)]
            fault = Fault(find(jnp, *seen, **attrs).bad, lambda *_: "a check has failed.")
            frame.status = checks.note(frame.status, fault, frame.faults, op.name, None)

        self.block.add(step, [operands[position] for position in reads])
        self.has_checks = True

    def _measured(self, op: Op, operands: Sequence[Slot], attrs: Attrs, result: Value) -> Slot:
        def compute(frame: Frame) -> Array:
            given = [
                Value(x.dtype, tuple([self._true(frame, size) for size in x.shape]))
                if op.operand(i)[1] is SHAPE_OF
                else frame.get(x)
                for i, x in enumerate(operands)
            ]
            return op.kernel(jnp, *given, **attrs)  # type: ignore[misc]

        return self._step(result, [*operands, self.symbols], compute)

    def _in_order(self, sizes: Iterable[Size]) -> None:
        """The places of these rows matter, so the true ones must come first."""
        if any(len(self.factors.get(s.true, ())) > 1 for s in sizes if isinstance(s, Padded)):
            raise CannotCompile("the rows are not in order")
        self.block.add(lambda _: None, [self.symbols])

    def _before(self, rows: Rows, operands: list[Slot], results: Sequence[Value]) -> list[Slot]:
        if ordered := [self._padded(size) for size in rows.ordered if not is_known(size)]:
            self._in_order(ordered)
        for position, axes in enumerate(_among(operands, rows.combined)):
            for axis in axes:
                fill = functools.partial(self._filled, operands[position].shape, axis, rows.neutral)
                operands[position] = self._changed(operands[position], fill)
        if rows.indexed is not None:
            x, size = operands[0], operands[0].shape[rows.indexed]
            alike = [v for v in (*operands[1:-1], *results) if len(v.known_shape) == len(x.shape)]
            for length in (value.known_shape[rows.indexed] for value in alike):
                room, taken = true_sizes([size, length])
                if not (is_known(taken) or is_known(room - taken)):
                    raise CannotCompile("a padded slice may not fit")
            if isinstance(size, Padded):
                self._in_order([size])
                operands[-1] = self._changed(
                    operands[-1],
                    lambda frame, at: jnp.where(at < 0, at + self._true(frame, size), at),
                )
        return operands

    def _filled(self, shape: Sizes, axis: int, neutral: float, frame: Frame, x: Array) -> Array:
        places = self._places(frame, shape[axis : axis + 1])
        is_true = functools.reduce(jnp.logical_and, [at < n for at, n, _ in places])
        return jnp.where(
            is_true.reshape(-1, *[1] * (x.ndim - axis - 1)), x, _clipped(neutral, x.dtype)
        )

    def _after(self, rows: Rows, operands: Sequence[Slot], slot: Slot) -> Slot:
        shape = slot.shape
        if is_padded(sizes := [operands[-1].shape[axis] for axis in rows.averaged]):
            if slot.dtype.is_integer:
                raise CannotCompile("a mean of integers is rounded")
            wide = np.float64 if slot.dtype.real_dtype.size == 8 else np.float32

            def rescaled(frame: Frame, x: Array) -> Array:
                count = math.prod([self._true(frame, size) for size in sizes])
                return x * (wide(math.prod(sizes)) / jnp.asarray(count, wide))

            slot = self._changed(slot, rescaled)
        if mirrored := _among([slot], [rows.mirrored])[0]:
            self._in_order(ends := [shape[axis] for axis in mirrored])
            slot = self._changed(
                slot, lambda frame, x: jnp.roll(x, [self._true(frame, n) for n in ends], mirrored)
            )
        if rows.flat and is_padded(shape):
            if len(_merged(self._factors_of(true_sizes(shape)))) == 1:
                self._in_order([])
                return slot

            def spread(frame: Frame, x: Array) -> Array:
                places = _raveled([(at, n) for at, n, _ in self._places(frame, shape)])
                return jnp.take(x.ravel(), places, mode="clip")

            slot = self._changed(slot, spread)
        return slot


def _among(operands: Sequence[Slot], axes: Axes) -> list[list[int]]:
    """For each operand, those of its axes that are padded."""
    return [
        [axis % len(x.shape) for axis in some if x.shape and isinstance(x.shape[axis], Padded)]
        for x, some in zip(operands, axes)
    ]


def _raveled(places: Sequence[tuple[Array, Array]]) -> Array:
    return functools.reduce(lambda flat, pair: flat * pair[1] + pair[0], places, 0).ravel()  # type: ignore[attr-defined]


def _clipped(neutral: float, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu":
        neutral = max(np.iinfo(dtype).min, min(neutral, np.iinfo(dtype).max))
    return np.array(neutral > 0 if dtype.kind == "b" else neutral, dtype)
