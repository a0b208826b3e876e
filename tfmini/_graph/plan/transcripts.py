"""What a plan does for given shapes, in a form that can be compared with another plan's."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tfmini._core.errors import OpError
from tfmini._core.op import Attrs, Op
from tfmini._core.values import Concrete, Value
from tfmini._engine.program import Builder, CannotCompile, Slot
from tfmini._graph.plan.plan import Plan


class _Transcriber(Builder):
    def __init__(self, arguments: Sequence[Value], names: Sequence[Hashable]) -> None:
        super().__init__(arguments)
        self.names, self.lines = dict(enumerate(names)), list[object]()

    def name(self, slot: Slot) -> object:
        if slot.register is None:
            return slot.dtype, slot.shape, slot.known is not None and slot.known.tobytes()
        return slot.dtype, slot.shape, self.names.setdefault(slot.register, len(self.lines))

    def emit(self, op: Op, operands: Sequence[Slot], attrs: Attrs, *rest: Any) -> list[Slot]:
        count, slots = len(self.block.steps), super().emit(op, operands, attrs, *rest)
        if len(self.block.steps) > count:
            self.lines.append((op, attrs, [*map(self.name, operands)]))
            for slot in slots:
                self.lines.append(self.name(slot))
        return slots


def transcript(plan: Plan, values: list[Any], captures: list[Value]) -> object:
    """It equals no other, unless the plan is one program that has no loop and changes nothing."""
    given = [*values, *captures, *(cell.value for cell in plan.reads)]
    is_plain = not (plan.writes or plan.names_devices or any(task.control for task in plan.tasks))
    if not (is_plain and plan.compiles_whole and all(isinstance(v, Concrete) for v in given)):
        return object()
    names = [*range(len(values)), *map(id, captures), *map(id, plan.reads)]
    builder = _Transcriber(given, [("given", name) for name in names])
    builder.state = dict(zip(plan.reads, builder.arguments[len(plan.inputs) :]))
    try:
        outputs = plan.emit(builder, builder.arguments)
    except (CannotCompile, OpError):
        return object()
    return builder.lines, [*map(builder.name, outputs)]
