"""The text of what XLA compiles for a call."""

from __future__ import annotations

from typing import Any

from tfmini._core.devices import current_device, find_device
from tfmini._core.errors import ShapeError, brief
from tfmini._core.values import Concrete
from tfmini._engine import compiler, xla
from tfmini._engine.program import Builder, CannotCompile
from tfmini._engine.settings import settings
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.plan.needs import Need

_STAGES = ("stablehlo", "hlo", "optimized_hlo")


def compiler_ir(
    trace: ConcreteFunction, leaves: list[Any], stage: str = "hlo", device_name: str | None = None
) -> str:
    if stage not in _STAGES:
        raise ValueError(f"compiler IR: `stage` is {brief(stage)}, but must be one of {_STAGES}.")
    plan = trace._plan
    cells = list(plan.reads | plan.writes)
    values: Any = [*map(_example, leaves), *trace.graph.captures, *(cell.value for cell in cells)]
    builder = Builder(values)
    builder.state = dict(zip(cells, builder.arguments[len(plan.inputs) :]))
    for slot, value, need in zip(builder.arguments, values, plan.needs):
        if need == Need.KNOWN and value.buffer.array is None:
            raise ShapeError("compiler IR: an argument decides a size. Pass a tensor, not a spec.")
        if need == Need.KNOWN:
            slot.register, slot.known = None, value.numpy()
    try:
        if not plan.compiles_whole:
            raise CannotCompile(plan.schedule.steps[-1].why or "it runs on the host")
        outputs = plan.emit(builder, builder.arguments) + [builder.state[c] for c in plan.writes]
        if any(slot.dtype.is_on_host for slot in (*builder.arguments, *outputs)):
            raise CannotCompile("strings stay on the host")
    except CannotCompile as cut:
        raise ValueError(
            f"compiler IR: {trace.name} is not one XLA program, as {cut.reason}. tf.explain shows "
            "its pieces."
        ) from None
    device = find_device(device_name) if device_name else current_device()
    lowered = xla.lower_in_full(builder, outputs, device)
    if stage != "optimized_hlo":
        return lowered.as_text(stage)
    compilation = compiler.compile_lowered(lowered, [device.jax], settings.compiler_options(device))
    return compilation.result().executable.as_text() or ""


def _example(leaf: Any) -> Any:
    if hasattr(leaf, "_value"):
        return leaf._value
    if not leaf.shape.is_fully_defined():
        raise ShapeError(f"compiler IR: XLA needs every size, but got {leaf}. Pass a tensor.")
    return Concrete.without_data(leaf.dtype, tuple(leaf.shape))
