"""Which engine runs a program.

XLA does, except under frequent recompilation on the CPU: once an op or a function has compiled
five shapes, a further small one runs on NumPy until it has recurred often enough to earn a compile.
So does an eager op on very many tensors, such as a long stack, which takes XLA quadratic time.
The rule counts calls, per thread, and never seconds, so a program gives the same bits every time.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tfmini._core import interop
from tfmini._core.context import HOST, context
from tfmini._core.devices import Device, default_device
from tfmini._core.errors import ArgumentError
from tfmini._core.values import Origin
from tfmini._engine import host, xla
from tfmini._engine.program import Program
from tfmini._engine.settings import settings

SHAPES_COMPILED_AT_ONCE = 5  # shapes that compile on their first call
LARGE = 2**20  # elements in one tensor, from which a shape always compiles
CALLS_BEFORE_COMPILE = 200  # calls after which a small shape compiles
WIDE = 64  # operands and results, above which a lone op is not worth its compile
_WORTH_A_CALL = 2**14  # elements that count as one more call
_REMEMBERED = 1024  # shapes, for each op or function

Launch = Callable[[Sequence[Any]], list[Any]]


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.chosen: dict[Hashable, Launch] = {}
        self.credit: dict[Hashable, int] = {}
        self.compiled = 0


def keep(table: dict[Any, Any], key: Hashable, entry: Any, most: int = _REMEMBERED) -> Any:
    """Enter something in a table that forgets its oldest entries."""
    if len(table) >= most and key not in table:
        for old in list(table)[: most // 4 + 1]:
            table.pop(old, None)
    table[key] = entry
    return entry


class Programs:
    """The programs of one op, or of one piece of a graph, by the kinds of their arguments.

    Callers look in `thread.chosen` first, and ask `choose` only for what is not there.
    """

    def __init__(
        self, always_compile: bool = False, length: int = 1, sized_by_data: bool = False
    ) -> None:
        self.always_compile = always_compile
        self.sized_by_data = sized_by_data  # even a large shape may then never come again
        self.most_uncompiled = max(16, min(_REMEMBERED, 32_768 // length))
        self.executables: dict[Hashable, xla.Executable] = {}
        self.reconsider()
        settings.dependents.add(self)

    def reconsider(self) -> None:
        self.thread = _PerThread()
        self.uncompiled: dict[Hashable, Any] = {}

    def choose(self, key: Hashable, build: Callable[[], Program | Launch]) -> Launch:
        thread, shared_key = self.thread, (key, settings.checks)
        executable = self.executables.get(shared_key)
        program = executable.program if executable else self.uncompiled.get(shared_key)
        if program is None:
            program = keep(self.uncompiled, shared_key, build(), self.most_uncompiled)
        if not isinstance(program, Program):
            return keep(thread.chosen, key, program)

        scope = context.device
        device = scope if isinstance(scope, Device) else default_device()
        if not program.steps:
            launch: Launch = program.assemble
        elif program.traced:
            if program.host_only:
                raise ArgumentError(
                    "An op on strings, a callback, or an op whose shape depends on values cannot "
                    "run on data that jax.jit, jax.vmap or jax.grad is tracing. Use tf.function."
                )
            launch = functools.partial(xla.run_inline, program)
        elif (
            program.host_only
            or program.origin is Origin.SIZES
            or len(program.steps) == len(program.early_checks)  # nothing is left to compile
            or (scope is HOST and not self.always_compile)
        ):
            launch = functools.partial(host.run, program)
        elif program.width > WIDE and not self.always_compile and _numpy_may_stand_in():
            self.uncompiled.pop(shared_key, None)
            launch = _placed(functools.partial(host.run, program), scope)
            return keep(thread.chosen, key, launch, _REMEMBERED * WIDE // program.width + 1)
        elif self.defers_compile(key) and (program.largest < LARGE or self.sized_by_data):
            self.count_call(key, program.largest)
            return _placed(functools.partial(host.run, program), scope)
        else:
            thread.compiled += 1
            executable = executable or xla.Executable(program, device)
            launch = keep(self.executables, shared_key, executable).launcher()
        return keep(thread.chosen, key, _placed(launch, scope))

    def defers_compile(self, key: Hashable) -> bool:
        """Whether a call runs on NumPy, unless it proves large."""
        if self.always_compile or context.device is HOST:
            return not self.always_compile
        thread = self.thread
        storm = thread.compiled >= SHAPES_COMPILED_AT_ONCE and _numpy_may_stand_in()
        return storm and thread.credit.get(key, 0) < CALLS_BEFORE_COMPILE - 1

    def count_call(self, key: Hashable, largest: int) -> None:
        credit = self.thread.credit
        keep(credit, key, credit.get(key, 0) + 1 + min(largest, LARGE) // _WORTH_A_CALL)


def _numpy_may_stand_in() -> bool:
    return settings.engine == "auto" and (context.device or default_device()).type == "CPU"


def _placed(launch: Launch, scope: Any) -> Launch:
    """Under tf.device, results that no executable made are moved there too."""
    if not isinstance(scope, Device):
        return launch
    return lambda values: [interop.moved(value, scope) for value in launch(values)]
