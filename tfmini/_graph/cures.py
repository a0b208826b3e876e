"""When a None of `x.shape` breaks the user's own Python, the error is told where it came from.

Such a None is Python's own and carries nothing. So the failed expression is followed back through
the source, by way of the names that hold a None, until it reads a shape.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
import os
import sys
import textwrap
import traceback
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, TracebackType
from typing import NamedTuple

import numpy as np

from tfmini._core.errors import PACKAGE, OpError
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import is_known
from tfmini._core.state import READ
from tfmini._graph.graph import Node, Symbolic

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_UNSEEN = object()  # the value of an expression that it is not safe to evaluate
_OPAQUE = (PACKAGE, os.path.dirname(np.__file__) + os.sep)  # an error in these is their caller's
_PROCEDURES = {"print", "append", "extend", "insert", "sort", "reverse", "update", "set_shape"}
_MOST_STEPS = 12
_MARK = "The None is "


def why_unknown(node: Node) -> str:
    if node.op is READ:
        return "the variable leaves it open"
    if node.op.across_replicas:
        return "replicas may differ"
    if node.graphs:
        return "steps may change it" if "tested" in node.attrs else "the branches differ"
    if node.op.runs_on == "host":
        return "data decides it"
    if node.indices:
        return "computed from " + " and ".join(f"`{name}`" for name in node.indices)
    return "it is no sum or product of known sizes"


class _Place(NamedTuple):
    """A frame of the traceback, with the syntax around what it was running, innermost first."""

    frame: FrameType
    around: Sequence[ast.expr | ast.stmt]
    caller: _Place | None

    @property
    def names(self) -> Mapping[str, object]:
        """With those of the functions around it, as AutoGraph makes one of each block."""
        file, top = self.frame.f_code.co_filename, self.around[-1]
        lines = range(top.lineno, (top.end_lineno or 0) + 1)
        stack = traceback.walk_stack(self.frame)
        frames = [f for f, line in stack if f.f_code.co_filename == file and line in lines]
        return ChainMap(self.frame.f_locals, *(f.f_locals for f in frames), self.frame.f_globals)

    def peek(self, node: ast.AST) -> object:
        """The value of a name, an attribute, an item or a shape."""
        with contextlib.suppress(Exception):
            match node:
                case ast.Constant() | ast.UnaryOp():
                    return ast.literal_eval(node)
                case ast.Slice(first, last, step):
                    return slice(*(end and self.peek(end) for end in (first, last, step)))
                case ast.Name(name):
                    return self.names[name]
                case ast.Attribute(owner, name):
                    return getattr(self.peek(owner), name)
                case ast.Call(ast.Attribute(_, "get_shape" | "as_list") as method, []):
                    return self.peek(method)()  # type: ignore[operator]
                case ast.Subscript(owner, key):
                    items = self.peek(owner)
                    if isinstance(items, list | tuple | dict | TensorShape):
                        return items[self.peek(key)]  # type: ignore[call-overload]
        return _UNSEEN


class _Read(NamedTuple):
    """A read of a shape: of which expression and value, and along which axis if that shows."""

    text: str
    tensor: object
    axis: object  # or a slice of them

    def open_axis(self) -> int | None:
        """The first axis that it read whose size is unknown, or may be."""
        shape = getattr(self.tensor, "shape", self.tensor)
        if not (shape and isinstance(shape, tuple | TensorShape)):
            return self.axis if isinstance(self.axis, int) else 0
        axes: Sequence[int] = range(len(shape))
        with contextlib.suppress(TypeError):
            axes = [self.axis] if isinstance(self.axis, int) else axes[self.axis]  # type: ignore[call-overload]
        return next((n for n in axes if -len(shape) <= n < len(shape) and shape[n] is None), None)


@functools.lru_cache(8)
def _parsed(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return []


def _innermost(link: TracebackType | None) -> _Place | None:
    place = None
    while link is not None:
        frame, at, link = link.tb_frame, link.tb_lasti // 2, link.tb_next
        code = frame.f_code
        first, last, left, right = next(itertools.islice(code.co_positions(), at, None))
        if code.co_filename.startswith(_OPAQUE) or None in (first, last, left, right):
            continue
        around = [
            node
            for node in _parsed("".join(linecache.getlines(code.co_filename, frame.f_globals)))
            if isinstance(node, ast.expr | ast.stmt)
            and (node.lineno, node.col_offset) <= (first, left)
            and (node.end_lineno, node.end_col_offset) >= (last, right)
        ]
        # Before Python 3.12, every part of an f-string has the place of the whole.
        whole = next(
            (at for at, node in enumerate(around) if isinstance(node, ast.JoinedStr)), None
        )
        around = around if whole is None or sys.version_info >= (3, 12) else around[: whole + 1]
        place = _Place(frame, around[::-1], place) if around else place
    return place


def _may_hold_none(value: object) -> bool:
    if isinstance(value, TensorShape):
        return not value.is_fully_defined()
    if isinstance(value, list | tuple | dict):
        return any(map(_may_hold_none, value.values() if isinstance(value, dict) else value))
    return value is None or value is _UNSEEN


def _bindings(wanted: ast.expr, scope: ast.AST) -> Iterator[tuple[ast.expr, int | None]]:
    """What a scope assigns to a name or an attribute, latest first, with its place if unpacked."""
    found = []
    for node in ast.walk(scope):
        match node:
            case ast.Assign(targets, value):
                found += [(target, value) for target in targets]
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                found.append((target, value))
            case ast.For(target, value) | ast.comprehension(target, value):
                found.append((target, value))
    for target, value in sorted(found, key=lambda pair: -pair[0].lineno):
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        texts = [ast.unparse(part).lstrip("*") for part in parts]
        if (text := ast.unparse(wanted)) in texts:
            place = texts.index(text) if parts != [target] else None
            if place is not None and isinstance(value, ast.Tuple):
                value, place = value.elts[min(place, len(value.elts) - 1)], None
            yield value, place


def _reads(node: ast.AST, place: _Place, axis: object = None, steps: int = 0) -> Iterator[_Read]:
    """The reads of shapes from which an expression may have its None."""
    if steps > _MOST_STEPS or not _may_hold_none(place.peek(node)):
        return
    follow = functools.partial(_reads, place=place, axis=axis, steps=steps + 1)
    match node:
        case ast.Attribute(x, "shape") | ast.Call(ast.Attribute(x, "get_shape")):
            yield _Read(ast.unparse(x), place.peek(x), axis)
        case ast.Subscript(owner, key):
            yield from follow(owner, axis=place.peek(key))
        case ast.Call(function, [x, *_]) if _is_static_shape(function, place.peek(x)):
            yield _Read(ast.unparse(x), place.peek(x), axis)
        case ast.Attribute(owner, "value" | "dims") if ast.unparse(owner) != "self":
            yield from follow(owner)
        case ast.Attribute(ast.Name()) | ast.Name():
            yield from _bound_reads(node, place, axis, steps + 1)
        case ast.Call(function) if node is not place.around[0] and _gives_nothing(function, place):
            return
        case ast.Call(function, arguments, keywords):
            owners = [function.value] if isinstance(function, ast.Attribute) else []
            for each in (*owners, *arguments, *keywords):
                yield from follow(each)
        case ast.Attribute():
            return
        case _:
            for each in ast.iter_child_nodes(node):
                yield from () if isinstance(each, ast.stmt) else follow(each)


def _gives_nothing(function: ast.expr, place: _Place) -> bool:
    """Whether a call has a None of its own, as for want of a `return`."""
    if not inspect.isroutine(callee := place.peek(function)) or inspect.isbuiltin(callee):
        return getattr(function, "attr", ast.unparse(function)) in _PROCEDURES
    with contextlib.suppress(OSError, TypeError):
        nodes = _parsed(textwrap.dedent(inspect.getsource(callee)))
        gives = (isinstance(n, ast.Lambda | ast.Return | ast.Yield) for n in nodes)
        return bool(nodes) and not any(gives)
    return False


def _is_static_shape(function: ast.expr, x: object) -> bool:
    """A helper, such as Keras's int_shape, that was given a tensor with a None."""
    name = ast.unparse(function).lower().removeprefix("tf.keras")
    is_helper = any(word in name for word in ("shape", "size", "dim")) and "reshape" not in name
    shape = getattr(x, "shape", ())
    return is_helper and not name.startswith("tf.") and _may_hold_none(shape)


def _bound_reads(name: ast.expr, place: _Place, axis: object, steps: int) -> Iterator[_Read]:
    kinds = ast.ClassDef if ast.unparse(name).startswith("self.") else _FUNCTIONS
    for scope in (node for node in place.around if isinstance(node, kinds)):
        earlier = [
            (value, at)
            for value, at in _bindings(name, scope)
            if value.lineno <= place.frame.f_lineno or kinds is ast.ClassDef
            if name not in ast.walk(value) or value.lineno < name.lineno
        ]
        for value, at in earlier[: None if kinds is ast.ClassDef else 1]:
            yield from _reads(value, place, axis if at is None else at, steps)
            yield from _built_from(value) if kinds is ast.ClassDef else ()
        if earlier:
            return
        if isinstance(scope, _FUNCTIONS) and ast.unparse(name) in _parameters(scope):
            if getattr(scope, "name", "") in ("build", "compute_output_shape"):
                yield _Read("", place.peek(name), axis)
            elif place.caller:
                yield from _reads(place.caller.around[0], place.caller, axis, steps)
            return


def _built_from(value: ast.expr) -> Iterator[_Read]:
    """What a layer's `build` kept of the shape that it was given."""
    match value:
        case ast.Subscript(ast.Name(name), ast.Constant(axis)) if name.endswith("shape"):
            yield _Read("", None, axis)


def _parameters(function: _FUNCTIONS) -> list[str]:
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def _origin(value: Symbolic, axis: int) -> str:
    """Why the size is unknown: at the argument or the op where its symbol arose."""
    size = value.shape[axis] if value.shape else 0
    for graph in () if is_known(size) else reversed(list(value.graph.lineage())):
        for each in (*graph.arguments, *(r for node in graph.nodes for r in node.results)):
            places = [at for at, n in enumerate(each.shape or ()) if not is_known(n)]
            places = [at for at in places if size.symbols[0] in each.shape[at].symbols]  # type: ignore[union-attr, index]
            if places and each.node and (each.node.operands or each.node.op is READ):
                line = f" at line {each.node.source.line}" if each.node.source else ""
                return f"It is unknown since {each.node.op.name}{line}: {why_unknown(each.node)}."
            if places and not each.node:
                return (
                    f"It is unknown because one trace of {graph.name} serves every size along "
                    f"axis {places[0]} of its argument `{each.label}`."
                )
    return "It is unknown because one trace serves inputs of every size there."


def _cure(read: _Read, axis: int) -> str:
    shape, value = getattr(read.tensor, "shape", read.tensor), getattr(read.tensor, "_value", None)
    is_ranked = bool(isinstance(shape, tuple | TensorShape) and shape)
    whose = f"`{read.text}`" if read.text else "the layer's input"
    found = f"{_MARK}axis {axis} of {whose}{f', whose static shape is {shape}' * is_ranked}."
    if 0 < axis <= getattr(read.tensor, "ragged_rank", 0):
        return (
            f"{found} That axis is ragged, so tf.shape has no size for it. Write "
            f"{read.text}.row_lengths({axis}), or {read.text}.bounding_shape()[{axis}] at most."
        )
    why = "It is unknown because one trace serves inputs of every size there."
    if isinstance(value, Symbolic):
        why = _origin(value, axis) if is_ranked else "Even its rank is unknown while tracing."
    return (
        f"{found} {why} Write tf.shape({read.text or 'inputs'})[{axis}]"
        f"{'' if read.text else ' in `call`'}, a tensor that holds the size at run time, and give "
        "it to tf ops: tf.range for range, tf.ones for np.ones, tf.cast for int or float, "
        "tf.reduce_prod for np.prod."
    )


def add_cure(error: Exception) -> None:
    """Extend the message of an error that a None of a static shape has caused."""
    text = str(error)
    is_about_none = "NoneType" in text or "None" in text.partition("\n")[0]
    if not isinstance(error, TypeError | ValueError) or isinstance(error, OpError):
        return
    if not is_about_none or _MARK in text or "tf.shape" in text or len(error.args) != 1:
        return
    place = _innermost(error.__traceback__)
    for read in _reads(place.around[0], place) if place else ():
        if (axis := read.open_axis()) is not None:
            error.args = (f"{text}\n\n{_cure(read, axis)}",)
            return
