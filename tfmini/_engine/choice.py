"""Which engine runs a program.

XLA does, once that pays: a program runs on NumPy until what it has cost there reaches the price of
compiling it. Both are estimates. No clock and no cache is asked, so a program that calls from one
thread gives the same bits on every run.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias, TypeVar

from tfmini._core import devices, interop
from tfmini._core.context import HOST, context
from tfmini._core.devices import Device
from tfmini._core.errors import ArgumentError
from tfmini._core.values import Concrete, Origin
from tfmini._engine import costs, host, xla
from tfmini._engine.costs import Tally, TooCostly
from tfmini._engine.program import Program
from tfmini._engine.settings import settings

COMPILED_AT_FIRST_SIGHT = 4  # of a process's programs, if they have at most _SHORT steps
_SHORT = 16
FORETOLD = 16  # a call that repeats the one before stands for so many
_SLIGHT = 100.0  # of a call's cost, which XLA may not save: it must be handed NumPy's arrays
PIPELINE_THREAD = "tfmini.data"
WIDE = 64  # operands and results of a lone op, above which XLA takes quadratic time to compile
_LARGE = "one call costs more than compiling"
_REMEMBERED = 1024  # shapes, for each op or function

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Launch: TypeAlias = Callable[[Sequence[Any]], list[Any]]
OnNumPy: TypeAlias = Callable[[Sequence[Any], Tally], list[Any]]
Build: TypeAlias = Callable[[Sequence[Any]], Program | Launch]


def keep(table: dict[K, V], key: K, entry: V, most: int = _REMEMBERED) -> V:
    """Enter something in a table that forgets its oldest entries."""
    if len(table) >= most and key not in table:
        for old in list(table)[: most // 4 + 1]:
            table.pop(old, None)
    table[key] = entry
    return entry


class Chosen(dict[Hashable, Any]):
    """How to run the calls of each key."""

    def __init__(self) -> None:
        self.reasons: dict[Hashable, str] = {}  # why each of those that are compiled is
        self.paid = 0  # how many of those are, for what their calls cost
        self.last: Hashable | None = None  # the key of the last call that was not compiled
        self.spent = 0.0  # by such calls, for want of a padded program
        self.padded: dict[Hashable, Any] = {}


def _in_pipeline() -> bool:
    return threading.current_thread().name == PIPELINE_THREAD


class _Thread(threading.local):
    def __init__(self, shared: Chosen) -> None:
        self.chosen = Chosen() if _in_pipeline() else shared


class Choices:
    """What has been chosen, in `thread.chosen`, for as long as the settings stay.

    The user's threads share it. Those of pipelines have their own, or their timing would show.
    """

    def __init__(self) -> None:
        self.reconsider()
        settings.dependents.add(self)

    def reconsider(self) -> None:
        self.thread = _Thread(Chosen())


class Observer(Protocol):
    reshaped: int  # how often the function has been traced again for another shape

    def compiled_at_once(self, price: float) -> None:
        """A shape has been compiled for its first call."""

    def used_again(self, price: float) -> None:
        """Such a shape has come a second time."""


first_sights = SimpleNamespace(left=COMPILED_AT_FIRST_SIGHT)


class Programs(Choices):
    """The programs of one op, or of one piece of a graph, by the keys of their arguments.

    Callers look in `thread.chosen` first, and ask `choose` only for what is not there. One that
    `holds_lock` gets xla.Unready in place of a wait for the compiler. One that `trains` is taken to
    repeat from its first call.
    """

    def __init__(
        self,
        name: str,
        always_compile: bool = False,
        length: int = 1,
        holds_lock: bool = False,
        trains: bool = False,
        observer: Observer | None = None,
    ) -> None:
        super().__init__()
        self.always_compile, self.holds_lock, self.observer = always_compile, holds_lock, observer
        self.name, self.trains = name, trains
        self.reshaped = observer and observer.reshaped
        self.most_uncompiled = max(16, min(_REMEMBERED, 32_768 // length))
        self.executables: dict[Hashable, xla.Executable] = {}

    def reconsider(self) -> None:
        super().reconsider()
        self.uncompiled: dict[Hashable, Program | Launch] = {}

    def compiles_at_once(self, steps: int) -> str:
        """Why a program of so many steps would not start on NumPy, if that is so."""
        if devices.forked:
            return ""
        if self.always_compile:
            return "jit_compile asks for it"
        if context.device is HOST:
            return ""
        if settings.engine == "xla":
            return 'the engine is set to "xla"'
        if devices.PRECISION.value is not None:
            return "jax.default_matmul_precision is set"
        if first_sights.left and steps <= _SHORT and not _in_pipeline():
            return "it is among the first programs"
        return ""

    def defer(self, key: Hashable, build: Build, on_numpy: OnNumPy, steps: int) -> Launch:
        """Start on NumPy with no program: `build` is called only when compiling pays."""
        trial = Trial(self, key, build, on_numpy, steps)
        return keep(self.thread.chosen, key, trial.launch)

    def built(self, key: Hashable, build: Build, values: Sequence[Concrete]) -> Program | Launch:
        shared_key = key, settings.program_key()
        executable = self.executables.get(shared_key)
        found = executable.program if executable else self.uncompiled.get(shared_key)
        return found or keep(self.uncompiled, shared_key, build(values), self.most_uncompiled)

    def executable(self, key: Hashable, program: Program) -> xla.Executable:
        shared_key = key, settings.program_key()
        found = self.executables.get(shared_key)
        made = found or xla.Executable(
            program, devices.current_device(), self.name, self.holds_lock
        )
        return keep(self.executables, shared_key, made)

    def choose(
        self,
        key: Hashable,
        build: Build,
        values: Sequence[Concrete],
        meanwhile: Callable[[OnNumPy], OnNumPy] = lambda run: run,
    ) -> Launch:
        program, chosen = self.built(key, build, values), self.thread.chosen
        if not isinstance(program, Program):
            return keep(chosen, key, program)
        if launch := self.without_xla(program):
            if program.width <= WIDE:
                return keep(chosen, key, launch)
            self.uncompiled.pop((key, settings.program_key()), None)
            return keep(chosen, key, launch, _REMEMBERED * WIDE // program.width + 1)
        if not (reason := self.compiles_at_once(program.length)):
            return self.defer(
                key, build, meanwhile(functools.partial(host.run, program)), program.length
            )
        first_sights.left = max(first_sights.left - (not _in_pipeline()), 0)
        return self.compile_at_once(key, program, reason)

    def without_xla(self, program: Program) -> Launch | None:
        """How to run a program that is never compiled, if it is one."""
        if not program.steps:
            return placed(program.assemble)
        if program.traced:
            if program.host_only:
                raise ArgumentError(
                    "An op on strings, a callback, or an op whose shape depends on values cannot "
                    "run on data that jax.jit, jax.vmap or jax.grad is tracing. Use tf.function."
                )
            return functools.partial(xla.run_inline, program)
        only_checks = len(program.steps) == len(program.early_checks)
        stays = program.host_only or program.origin is Origin.SIZES or only_checks or devices.forked
        if not self.always_compile:
            never_pays = program.width > WIDE or program.is_quick_on_numpy
            stays = stays or (never_pays and settings.engine == "auto") or context.device is HOST
        return placed(functools.partial(host.run, program)) if stays else None

    def compile_at_once(self, key: Hashable, program: Program, reason: str) -> Launch:
        keep(self.thread.chosen.reasons, key, reason)
        launch, observer = placed(self.executable(key, program).launcher()), self.observer
        chosen, price, calls = self.thread.chosen, costs.price(program.length), 0
        if observer is None:
            return keep(chosen, key, launch)

        def observed(values: Sequence[Concrete]) -> list[Any]:
            nonlocal calls
            results = launch(values)
            calls += 1
            if calls == 1:
                observer.compiled_at_once(price)
            else:
                observer.used_again(price)
                chosen[key] = launch
            return results

        observed.is_provisional = True  # type: ignore[attr-defined]
        return keep(chosen, key, observed)

    def engine(self, key: Hashable | None, program: Program | None, steps: int) -> str:
        """In words, what would run the next call with this key, and why."""
        trial = getattr(self.thread.chosen.get(key), "__self__", None)
        if isinstance(trial, Trial):
            share = min(trial.cost / trial.price, 1.0)
            return f"run on NumPy until XLA pays: its calls have cost {share:.0%} of a compile"
        is_large = program is not None and costs.CALL + program.cost > costs.price(steps)
        reason = (
            self.thread.chosen.reasons.get(key) or self.compiles_at_once(steps) or _LARGE * is_large
        )
        if reason:
            return f"compiled by XLA, as {reason}"
        return "run on NumPy until XLA pays" if program else "compiled by XLA once that pays"


class Trial:
    """The calls of a program on NumPy, until compiling it has paid.

    A call that follows one of the same key foretells more, so what XLA would save of it counts
    several times. That ends once the function has a newer trace for other shapes, whose calls come
    between.
    """

    __slots__ = ("programs", "key", "build", "on_numpy", "price", "cost")

    def __init__(
        self, programs: Programs, key: Hashable, build: Build, on_numpy: OnNumPy, steps: int
    ) -> None:
        self.programs, self.key, self.build, self.on_numpy = programs, key, build, on_numpy
        self.price, self.cost = math.inf if devices.forked else costs.price(steps), 0.0

    def launch(self, values: Sequence[Concrete]) -> list[Any]:
        programs, chosen = self.programs, self.programs.thread.chosen
        repeats = chosen.last is self.key or (chosen.last is None and programs.trains)
        repeats &= programs.reshaped == (programs.observer and programs.observer.reshaped)
        weight, chosen.last = FORETOLD if repeats else 1, self.key
        left = self.price - self.cost
        tally = Tally(left if left < _SLIGHT else _SLIGHT + (left - _SLIGHT) / weight)
        outer = context.postponed
        effects: list[Callable[[], None]] = []
        try:
            context.postponed = effects  # they wait for the call's end, and one given up has none
            results = self.on_numpy(values, tally)
        except TooCostly:  # a program changes nothing until it has ended, so it can start again
            context.postponed, effects = outer, []
            return self._change_over(values, at_once=not self.cost)(values)
        finally:
            context.postponed = outer
            for effect in effects:
                effect()
        self.cost += tally.cost + (weight - 1) * max(tally.cost - _SLIGHT, 0)
        scope = context.device
        return [interop.moved(r, scope) for r in results] if scope.__class__ is Device else results

    launch.is_provisional = True  # type: ignore[attr-defined]

    def _change_over(self, values: Sequence[Concrete], at_once: bool) -> Launch:
        programs, key = self.programs, self.key
        program = programs.built(key, self.build, values)
        assert isinstance(program, Program)
        launch = programs.without_xla(program)
        programs.thread.chosen.paid += launch is None
        if launch is None and at_once:
            return programs.compile_at_once(key, program, _LARGE)
        if launch is None:
            keep(programs.thread.chosen.reasons, key, "its calls have paid for that")
        launch = launch or placed(programs.executable(key, program).launcher())
        return keep(programs.thread.chosen, key, launch)


def is_final(launch: Launch) -> bool:
    """Whether a launch will serve its key from now on."""
    return not hasattr(launch, "is_provisional")


def placed(launch: Launch) -> Launch:
    """Under tf.device, results that no executable made are moved there too."""
    scope = context.device
    if not isinstance(scope, Device):
        return launch
    return lambda values: [interop.moved(value, scope) for value in launch(values)]
