"""The XLA engine: programs compiled ahead of time, and the cache that bounds them."""

from __future__ import annotations

import collections
import functools
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, cast

import jax
import jax.numpy as jnp

from tfmini._core import interop, limits
from tfmini._core.context import setting
from tfmini._core.devices import Device
from tfmini._core.errors import out_of_memory_as_error, warn
from tfmini._core.values import Buffer, Concrete
from tfmini._engine import buffers, checks, compiler, host, inline
from tfmini._engine.program import Builder, Frame, Program, Slot, Update
from tfmini._engine.settings import settings

MOST_MAPPINGS = 20_000  # of memory. Linux allows a process 65,530, and JAX crashes at that limit.
DONATED_FROM = 2**20  # bytes: below this, a new buffer costs less than the bookkeeping
_SMALL_PROGRAM = 500  # steps: up to so many compile in the background, which an exit waits for
_PATIENCE = 3.0  # seconds of compiling, after which a line says so
# This shortens the compile. The code is as quick, but for some lone ops on large tensors.
_QUICKLY: compiler.Options = {"xla_backend_optimization_level": 2}
_TINY = 64  # elements at most, for a lone op to get that option
# JAX 0.10's older emitters save 2 ms a step more, and most of a second on slices under vmap, but
# their code takes up to twice as long.
_MANY_STEPS = 64  # from which they are worth that
_HEAVY = 400_000.0  # a call's cost on NumPy, from which a few dozen calls lose that again
_new: Any = object.__new__


class Unready(Exception):
    """The caller must let go of its lock, call `prepare`, and try again."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self.prepare = prepare


def run_inline(program: Program, values: Sequence[Concrete]) -> list[Any]:
    """Run under a user's jax.jit, vmap or grad, whose tracers no executable accepts."""
    given = [values[position].buffer for position in program.inputs]
    for buffer in given:
        buffer.exposed = True  # JAX may keep it as a constant
    # A constant goes where the tracers are, whichever device an earlier op moved it to.
    arrays = [buffer.array if buffer.host is None else buffer.host for buffer in given]
    with compiler.kernel_rules():
        frame = program.run(jnp, [*map(jnp.asarray, arrays)])
    made = [interop.from_jax(array).buffer for array in program.arrays_in(frame)]
    return [*map(interop.settled, program.assemble(values, made))]


def lower_in_full(builder: Builder, outputs: Sequence[Slot], device: Device) -> Any:
    """A program for people to read: it also makes the views and constants among its outputs."""
    program = Program(builder, outputs)

    def main(*arrays: object) -> Any:
        frame = program.run(jnp, arrays, checks.all_clear() if program.has_checks else None)
        return *map(frame.get, outputs), frame.status

    with setting(device=device):
        return compiler.lower(main, _types([program.arguments[i] for i in program.inputs], device))


def _types(slots: Sequence[Slot], device: Device) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(s.stored, s.dtype.numpy, sharding=device.sharding) for s in slots]


class Compiled:
    """A place for one executable. `call` is None before it is loaded, and after its eviction."""

    __slots__ = ("call", "loaded", "pending", "reports", "used", "__weakref__")

    def __init__(self) -> None:
        self.call: Callable[..., Any] | None = None
        self.loaded: compiler.Loaded | None = None
        self.pending: Future[compiler.Loaded] | None = None
        self.reports: list[checks.Report] = []
        self.used = True

    def load(self, start: Callable[[], Future[compiler.Loaded]], name: str) -> Callable[..., Any]:
        """Wait for the compilation under way, or else for a new one, and enter it in the cache."""
        begun, is_mine = time.monotonic(), self.pending is None
        pending = self.pending = self.pending or start()
        try:
            with out_of_memory_as_error():
                if is_mine and wait([pending], begun + _PATIENCE - time.monotonic()).not_done:
                    warn(f"XLA is compiling {name}.")
                loaded = pending.result()
        except Exception:
            self.pending = None
            raise
        call = loaded.executable.__call__  # bound, it is quicker to call
        self.call, self.loaded, self.pending = call, loaded, None
        cache.admit(self, loaded.mappings)
        return call


class _Cache:
    """Evicts what was not used since the last sweep passed it. A dropped function frees its own."""

    def __init__(self) -> None:
        self.entries: collections.deque[tuple[weakref.ref[Compiled], int]] = collections.deque()
        self.mappings = self.compilations = 0
        self.lock = threading.Lock()

    def admit(self, compiled: Compiled, mappings: int) -> None:
        with self.lock:
            self.compilations += 1
            self.mappings += mappings
            while self.mappings > MOST_MAPPINGS and self.entries:
                reference, cost = self.entries.popleft()
                entry = reference()
                if entry is not None and entry.used:
                    entry.used = False
                    self.entries.append((reference, cost))
                    continue
                self.mappings -= cost
                if entry is not None:
                    entry.call = entry.loaded = None
            self.entries.append((weakref.ref(compiled), mappings))


cache = _Cache()


class Executable:
    """A program on one device."""

    def __init__(
        self, program: Program, device: Device, name: str, holds_lock: bool = False
    ) -> None:
        self.name = f"{name}, a program of {program.length:,} ops"
        self.program, self.device, self.holds_lock = program, device, holds_lock
        self.precision = settings.matmul_precision(device)
        self.options = settings.compiler_options(device)
        if device.type == "CPU" and (program.largest <= _TINY or program.length > 1):
            is_older = program.largest <= _TINY or program.length >= _MANY_STEPS or program.has_vmap
            is_older &= program.cost <= _HEAVY
            self.options |= _QUICKLY | {"xla_cpu_use_fusion_emitters": not is_older}
        self.inputs, self.early_checks = program.inputs, bool(program.early_checks)
        self.has_checks = program.has_checks
        # Large variables are updated in place: (argument, result) of each.
        self.donated = {
            argument: program.places[new.register]
            for argument, _, new in program.updates
            if new.register in program.places and limits.byte_count(new) >= DONATED_FROM
        }
        self.gates = [(a, new) for a, _, new in program.updates if a in self.donated]
        self.cells = {argument: cell for argument, cell, _ in program.updates}
        stored = {new.register for _, _, new in program.updates}
        reusable = [
            position
            for position, result in enumerate(program.results)
            if buffers.worth_reusing(result, device) and result.register not in stored
            if program.length <= _SMALL_PROGRAM
        ]
        self.reused = max(
            reusable, key=lambda i: limits.byte_count(program.results[i]), default=None
        )
        self.plain, self.reusing = Compiled(), Compiled()

    def lower(
        self, compiled: Compiled, platforms: tuple[str, ...] | None = None
    ) -> jax.stages.Lowered:
        program, gates, reports = self.program, self.gates, compiled.reports

        def main(*arrays: object) -> Any:
            status = checks.all_clear() if program.has_checks else None
            frame = program.run(jnp, arrays, status, on_cpu=self.device.type == "CPU")
            if not program.has_checks:
                results = program.arrays_in(frame)
                return results[0] if len(results) == 1 else tuple(results)
            _gate(frame, program, [(program.arguments[argument], new) for argument, new in gates])
            reports[:] = frame.faults
            return (*program.arrays_in(frame), frame.status)

        slots = [program.arguments[i] for i in self.inputs]
        donate = [self.inputs.index(argument) for argument in self.donated]
        if compiled is self.reusing and self.reused is not None:
            donate.append(len(slots))
            slots.append(program.results[self.reused])
        with setting(device=self.device), jax.default_matmul_precision(self.precision):
            return compiler.lower(
                main,
                _types(slots, self.device),
                platforms,
                donate_argnums=donate,
                out_shardings=self.device.sharding,
            )

    def _start(self, compiled: Compiled) -> Future[compiler.Loaded]:
        lowered = self.lower(compiled)
        return compiler.compile_lowered(lowered, [self.device.jax], self.options)

    def _unlocked(self, work: Callable[[], object]) -> Any:
        if self.holds_lock:
            raise Unready(work)
        return work()

    def _can_reuse(self) -> bool:
        """The variant that writes into a dead buffer gives the same bits, so none waits for it."""
        reusing = self.reusing

        def start() -> None:
            reusing.pending = self._start(reusing)

        if not (reusing.call or reusing.pending):
            self._unlocked(start)
        return (pending := reusing.pending) is None or pending.done()

    def launch(self, values: Sequence[Concrete]) -> list[Any]:
        program, device, compiled = self.program, self.device, self.plain
        if self.early_checks:
            host.run_early_checks(program, values)
        spoken_for = [
            a for a in self.donated if not buffers.held_by_cell_alone(self.cells[a](), values, a)
        ]
        arrays, staged = [], False
        for position in self.inputs:
            buffer = values[position].buffer
            if buffer.device is device:
                arrays.append(buffer.array)
            else:
                arrays.append(buffers.stage(buffer, device))
                staged = True
        for argument in self.donated:
            if argument in spoken_for or values[argument].buffer.device is not device:
                position = self.inputs.index(argument)
                arrays[position] = _copy(arrays[position], device)
        if self.reused is not None and (compiled.call or self.reusing.call):
            dead = buffers.dead_array(program.results[self.reused], device)
            if dead is not None and self._can_reuse():
                arrays.append(dead)
                compiled = self.reusing
        compiled.used = True
        call = compiled.call or self._unlocked(
            functools.partial(compiled.load, functools.partial(self._start, compiled), self.name)
        )
        scratch = compiled.loaded and compiled.loaded.scratch
        if scratch and inline.on_main_thread():
            call = functools.partial(inline.run, device, scratch.make_room, call)
        elif not self.donated:
            return self._finish(values, compiled, invoke(call, arrays, staged))
        with uninterrupted():
            return self._finish(values, compiled, invoke(call, arrays, staged))

    def _finish(self, values: Sequence[Concrete], compiled: Compiled, results: object) -> Any:
        if results.__class__ is not tuple:
            results = (results,)
        made = [Buffer(array, self.device) for array in results]
        for argument, position in self.donated.items():  # the old buffer is gone, come what may
            self.cells[argument]().value = Concrete(values[argument].key, made[position])
        if self.has_checks:
            checks.report(results[-1], compiled.reports)
        if self.reused is not None:
            buffers.remember(made[self.reused], self.program.results[self.reused])
        return self.program.assemble(values, made)

    def launcher(self) -> Any:
        """`launch`, or for the commonest key of program a shorter way to do the same."""
        program, device, compiled, launch = self.program, self.device, self.plain, self.launch
        special = self.early_checks or self.has_checks or self.donated or self.reused is not None
        count = len(program.arguments)
        if special or len(self.inputs) != count or [p for _, p in program.outputs] != [count]:
            return launch
        key = program.outputs[0][0]
        dtype, shape = key[:2]

        def launch_one(values: Sequence[Concrete]) -> list[Any]:
            call, first, last = compiled.call, values[0].buffer, values[-1].buffer
            if call is None or first.device is not device or last.device is not device:
                return launch(values)
            compiled.used = True
            # Two constructors, written out: they would be a tenth of an eager op's time.
            buffer, value = _new(Buffer), _new(Concrete)
            try:
                buffer.array = call(first.array) if count == 1 else call(first.array, last.array)
            except Exception:  # no memory, or a debugging setting of JAX: the long way knows both
                return launch(values)
            buffer.device, buffer.host = device, None
            buffer.exposed = buffer.staged = False
            value.dtype, value.shape, value.key = dtype, shape, key
            value.buffer = buffer
            return [value]

        return launch_one if count in (1, 2) and program.largest <= 2**20 else launch


def invoke(call: Callable[..., object], arrays: list[Any], staged: bool) -> Any:
    try:
        if jax.debug_nans.value or jax.debug_infs.value or jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            with compiler.call_rules():
                return call(*arrays)
        if not staged:
            return call(*arrays)
        with jax.enable_x64(True):  # or 64-bit NumPy arguments are refused
            return call(*arrays)
    except jax.errors.JaxRuntimeError:
        with out_of_memory_as_error():
            raise


def _copy(array: object, device: Device) -> Any:
    with compiler.kernel_rules(), jax.core.eval_context():
        return jnp.array(interop.put(array, device), copy=True)


def _gate(frame: Frame, program: Program, pairs: Sequence[tuple[Slot, Slot]]) -> None:
    """Have each new value be the old one if a check failed, with no second copy of a variable.

    Each write is made again, now under that condition, and so is all that read it. XLA drops the
    first ones, unless a check rests on them.
    """
    ok, replaced = checks.passed(frame.status), dict[int | None, tuple[Slot, Slot]]()
    writes: dict[int | None, Slot] = {}
    for old, new in pairs:
        chain, start = {}, new
        while start.update is not None:
            chain[start.register], start = start, start.update.operands[0]
        if start is old:
            writes |= chain
        else:
            replaced[new.register] = old, new

    def choose(old: Slot, new: Slot) -> None:
        chosen = jnp.where(ok, frame.get(new), frame.get(old)).reshape(new.stored)
        frame.set(new, jax.lax.optimization_barrier(chosen))

    stale: set[int | None] = set()
    for step, read, made in program.block.kernels:
        register = made[0].register if made else None
        if slot := writes.get(register):
            op, operands, attrs = cast(Update, slot.update)
            frame.set(slot, op.in_place(jnp, ok, *map(frame.get, operands), **attrs))  # type: ignore[misc]
        elif not stale.isdisjoint(slot.register for slot in read):
            step(frame)
        elif register not in replaced:
            continue
        if register in replaced:
            choose(*replaced.pop(register))
        stale.update(slot.register for slot in made)
    for pair in replaced.values():
        choose(*pair)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C: between donating a variable's buffer and storing the new one it has none."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or not inline.on_main_thread():
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *details: caught.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])
