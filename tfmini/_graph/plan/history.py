"""Why a function was traced or compiled again, and the one warning when that keeps happening.

Entries are made only when a trace or a program is, so a call that has its executable pays nothing.
"""

from __future__ import annotations

import collections
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfmini._core import interop
from tfmini._core.context import HOST, context
from tfmini._core.errors import brief, warn
from tfmini._core.sizes import is_known
from tfmini._graph.arguments import Identity

_MANY = 5  # traces
_MANY_PROGRAMS = 10  # that ran once: more than a set of buckets gives while it is first met
_NOTICED = 250_000  # microseconds of compiling, by estimate
_KEPT = 20  # changes of each kind


class Change(NamedTuple):
    """One thing in which a call differed from the one before."""

    subject: str
    old: str
    new: str
    cure: str

    def __str__(self) -> str:
        return f"{self.subject} went from {self.old} to {self.new}" if self.old else self.subject


class History:
    """Of one tf.function."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.retraces: collections.deque[Change] = collections.deque(maxlen=_KEPT)
        self._latest: collections.deque[Any] = collections.deque(maxlen=_KEPT)  # new shapes
        self._used_once, self._wasted = 0, 0.0  # programs, and the price of compiling them
        self.reshaped, self._traces, self._warned = 0, 0, False
        self._last_trace: dict[str, Any] | None = None
        self._pieces: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def traced(self, trace: Any, calling: bool) -> None:
        """Only traces that calls cause count towards the warning."""
        now: dict[str, Any] = {
            name.lstrip("*"): (o, []) for name, o in trace._structure_keys.items()
        }
        for name, spec in zip(trace._names, trace._specs):
            now[name][1].append(spec)
        before, self._last_trace = self._last_trace, now
        self._traces += calling
        if before is not None:
            self.retraces.extend(changes := list(_argument_changes(before, now)) or [_CLOSURE])
            self.reshaped += any(change.cure is _RELAX for change in changes)
            if self._traces >= _MANY:
                self._warn(f"has been traced {self._traces} times", self.retraces)

    def specialised(self, piece: Any, values: Sequence[Any]) -> None:
        """A piece of the graph has met values of a new key."""
        if context.device is HOST or any(map(interop.is_tracer, values)):
            return
        now = [value.shape for value in values[: len(piece.inputs)]]
        known = {position: values[position].numpy().tolist() for position in piece.keyed}
        before, known_before = self._pieces.get(piece, (now, known))
        self._pieces[piece] = now, known
        self._latest.append((piece.inputs, before, now, known_before, known))

    @property
    def recompiles(self) -> list[Change]:
        """They are worded only now, since new shapes may come at every call."""
        found: list[Change] = []
        for inputs, before, now, known_before, known in list(self._latest):
            changes = [c for each in zip(inputs, before, now) for c in _size_changes(*each)]
            changes += [
                _value_change(inputs[position], known_before[position], value)
                for position, value in known.items()
                if value != known_before[position]
            ]
            found += dict.fromkeys(changes)
        return found[-_KEPT:]

    def compiled_at_once(self, price: float) -> None:
        self._used_once, self._wasted = self._used_once + 1, self._wasted + price
        if self._used_once >= _MANY_PROGRAMS and self._wasted >= _NOTICED and not self._warned:
            what = f"has compiled {self._used_once} programs that ran only once"
            self._warn(what, _with_cure_for_growth(self.recompiles))

    def used_again(self, price: float) -> None:
        self._used_once, self._wasted = self._used_once - 1, self._wasted - price

    def _warn(self, what: str, changes: Sequence[Change]) -> None:
        if self._warned or not changes:
            return
        self._warned = True
        changes = list(changes)
        ((subject, _),) = collections.Counter(c.subject for c in changes).most_common(1)
        mine = [change for change in changes if change.subject == subject][-4:]
        values = ", ".join([mine[0].old, *(change.new for change in mine)])
        cause = f"{subject} keeps changing ({values})" if mine[0].old else subject
        warn(f"tf.function {self.name} {what}: {cause}. {mine[-1].cure} tf.explain shows more.")


def of(piece: Any) -> History | None:
    """That of the function which a piece belongs to, if the piece has anything to compile."""
    if not piece.inputs or all(
        t.on_host or not (t.node.op.kernel or t.control) for t in piece.tasks
    ):
        return None
    found = (graph.history for graph in piece.inputs[0].graph.lineage())
    return next(filter(None, found), None)


def _with_cure_for_growth(changes: list[Change]) -> list[Change]:
    """Padding is no help where a size grows by the same step at each call, as a cache does."""
    steps = collections.defaultdict(list)
    for change in changes:
        if change.old.isdigit() and change.new.isdigit():
            steps[change.subject].append(int(change.new) - int(change.old))
    growing = {s for s, each in steps.items() if len(set(each[-3:])) == 1 and each[-1] > 0}
    return [c._replace(cure=_GROWING) if c.subject in growing else c for c in changes]


_CLOSURE = Change(
    "it closes over a tensor that JAX or another function is tracing",
    "",
    "",
    "Pass that tensor as an argument.",
)
_RELAX = "Give input_signature a None for that size, or set reduce_retracing=True."
_GROWING = (
    "It grows at each call: allocate its greatest size once, write into that with "
    'tf.tensor_scatter_nd_update, and mask the rest. Or drop jit_compile and the "xla" engine.'
)
_FIXED = "Keep it fixed, or make one function for each of a few cases."


def _argument_changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[Change]:
    if list(before) != list(now):
        old, new = (f"({', '.join(names)})" for names in (before, now))
        yield Change("the list of arguments", old, new, "Pass one stacked tensor.")
        return
    for name, (key, specs) in now.items():
        if key != before[name][0]:
            yield _structure_change(name, before[name][0], key)
            continue
        for a, b in zip(before[name][1], specs):
            if a.dtype is not b.dtype:
                yield Change(f"the dtype of `{name}`", a.dtype.name, b.dtype.name, "Cast it first.")
            elif a._written() != b._written():
                yield Change(f"the shape of `{name}`", str(a._written()), str(b._written()), _RELAX)


def _is_nest(key: object) -> bool:
    return isinstance(key, tuple) and len(key) == 3


def _structure_change(name: str, old: Any, new: Any) -> Change:
    if _is_nest(old) and _is_nest(new):
        if old[:2] != new[:2] or len(old[2]) != len(new[2]):
            cure = "Keep one structure, or stack the parts into a tensor."
            return Change(f"the structure of `{name}`", _worded(old), _worded(new), cure)
        at = next(i for i, (a, b) in enumerate(zip(old[2], new[2])) if a != b)
        item = new[1][at] if issubclass(new[0], dict) else at
        return _structure_change(f"{name}[{brief(item)}]", old[2][at], new[2][at])
    if isinstance(new, Identity):
        cure = "Make that object once, and pass the same one or the tensors that it holds."
        return Change(f"`{name}` is another object than before", "", "", cure)
    cure = _FIXED
    if isinstance(new, tuple) and new[0] in (int, float, complex, bool, str, bytes):
        cure = f"A Python value is part of the trace: pass tf.constant({name}) instead."
    return Change(f"`{name}`", _worded(old), _worded(new), cure)


def _worded(key: object) -> str:
    if not isinstance(key, tuple):
        return "an object" if isinstance(key, Identity) else "a tensor"
    if _is_nest(key):
        keyed = issubclass(key[0], dict)
        return f"a {key[0].__name__} of {brief(key[1]) if keyed else len(key[2])}"
    return key[1] if key[0] in (float, complex, slice) else brief(key[1])


def _called(value: Any) -> str:
    if value.node is None:
        return (
            f"`{value.label}`" if value.graph.parent is None else f"a value in {value.graph.name}"
        )
    source = value.node.source
    where = f" at {os.path.basename(source.file)}:{source.line}" if source else ""
    return f"the result of {value.node.op.name}{where}"


def _size_changes(value: Any, old: Any, new: Any) -> Iterator[Change]:
    if old == new or value.dtype.is_on_host:
        return
    cure = "Pad it to a few fixed sizes, as padded_batch and bucket_by_sequence_length do."
    if value.node is not None:
        cure = "Keep the shape fixed: mask with tf.where, and do not select."
    if value.shape is None or len(old) != len(new):
        yield Change(f"the shape of {_called(value)}", str(old), str(new), cure)
        return
    for axis, (size, a, b) in enumerate(zip(value.shape, old, new)):
        if a != b:
            named = not is_known(size) and repr(size).isidentifier() and repr(size) != "None"
            subject = f"the size {repr(size)!r}" if named else f"axis {axis}"
            yield Change(f"{subject} of {_called(value)}", str(a), str(b), cure)


def _value_change(value: object, old: object, new: object) -> Change:
    cure = "XLA compiles sizes in: round it up to a few fixed values, and mask the rest."
    return Change(f"the size given by {_called(value)}", brief(old), brief(new), cure)
