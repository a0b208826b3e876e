"""The one place where the higher layers are handed to the lower ones. See `_core/hooks.py`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from tfmini import _imports
from tfmini._core import hooks
from tfmini._engine import forks
from tfmini._engine.eager import runner
from tfmini._graph.gradients import jacobians
from tfmini._graph.lifting import lift
from tfmini._graph.v1.graph import comparison, last_operation
from tfmini._graph.v1.session import evaluate
from tfmini._ops.array import join
from tfmini._ops.array.cast import cast
from tfmini._ops.array.masks import boolean_mask
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.array.subscript import subscript
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.list_items import cast_item
from tfmini._ops.math import arithmetic, elementwise, logic, rounding


def _on_first_use(module: str, name: str) -> Callable[..., Any]:
    return lambda *args: getattr(importlib.import_module(module), name)(*args)


def connect() -> None:
    forks.watch()
    _imports.watch()

    hooks.add, hooks.sub, hooks.mul = arithmetic.add, arithmetic.subtract, arithmetic.multiply
    hooks.truediv, hooks.floordiv = arithmetic.truediv, arithmetic.floordiv
    hooks.mod, hooks.pow, hooks.matmul = arithmetic.floormod, elementwise.pow, matmul
    hooks.and_, hooks.or_, hooks.xor = logic.and_operator, logic.or_operator, logic.xor_operator
    hooks.lt, hooks.le = logic.less, logic.less_equal
    hooks.gt, hooks.ge = logic.greater, logic.greater_equal
    hooks.eq = comparison(logic.equal_operator, True)
    hooks.ne = comparison(logic.not_equal_operator, False)
    hooks.neg, hooks.abs, hooks.invert = arithmetic.negative, elementwise.abs, logic.invert_operator
    hooks.round, hooks.getitem = rounding.round, subscript

    hooks.cast, hooks.stack, hooks.pack_index = cast, join.stack, join.pack_index
    hooks.ensure_shape, hooks.boolean_mask, hooks.cast_item = ensure_shape, boolean_mask, cast_item

    hooks.compiled_runner = functools.cache(functools.partial(runner, always_compile=True))
    hooks.runner, hooks.lift, hooks.jacobians = runner, lift, jacobians
    hooks.evaluate, hooks.last_operation = evaluate, last_operation
    hooks.op_type = _on_first_use("tfmini._saved_model.export.graphs", "op_type")
    hooks.graph_def = _on_first_use("tfmini._saved_model.export.graphs", "graph_def")
    hooks.function_def = _on_first_use("tfmini._saved_model.export.graphs", "function_def")
    hooks.dataset = _on_first_use("tfmini._data.dataset", "from_handle")
    hooks.html = _on_first_use("tfmini._explain.display", "render")
