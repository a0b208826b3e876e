"""Exporters of branches, loops, lists, variables and custom gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.dtypes import DType, as_dtype
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.control.lists import UNALLOCATED, is_unallocated
from tfmini._graph.control.vectorized import as_loop
from tfmini._graph.graph import Graph, Node
from tfmini._graph.replay import saved_values
from tfmini._io.messages import message
from tfmini._raw_ops.signatures import RESOURCE, VARIANT
from tfmini._saved_model.export.table import (
    export,
    exports,
    first,
    joined,
    one,
    raw,
    refuse,
    sizes,
    writes,
)
from tfmini._saved_model.export.writer import Held, Ref, Unwritable, Writer, set_attribute

_INT64, _BOOL = 9, 10


def _shape(value: Value) -> TensorShape:
    return TensorShape._of(value.shape)


def _arguments(writer: Writer, refs: Sequence[Ref], shapes: Sequence[object]) -> list[Ref]:
    return [writer.argument(ref, shape) for ref, shape in zip(refs, shapes, strict=True)]


def _no_steps(writer: Writer, dtype: int) -> Ref:
    unknown = writer.constant(-1, np.int32)
    return writer.emit("EmptyTensorList", unknown, unknown, element_dtype=dtype)[0]


def _blank(writer: Writer, like: Ref) -> Ref:
    if like.dtype == VARIANT:
        return _no_steps(writer, like.element.dtype if like.element else 1)
    dtype = as_dtype(like.dtype)
    return writer.constant(b"" if dtype is tf.string else 0, dtype.numpy)


@writes("cond")
def _cond(writer: Writer, node: Node) -> list[Ref]:
    """Beside the results, a branch gives what a gradient in the same function reads of it."""
    graphs, count = node.graphs, len(node.graphs[0].outputs)
    index, *captures = map(writer.ref, node.operands)
    saved = [(graph, value) for graph in graphs for value in saved_values(graph)]
    places = [at for at, result in enumerate(node.results) if result in writer.needed]
    branches, found = [Writer(writer.functions, "branch") for _ in graphs], []
    for branch, graph in zip(branches, graphs):
        given = _arguments(branch, captures, [*map(_shape, graph.inputs)])
        mine = {
            at: graph.outputs[at] if at < count else saved[at - count][1]
            for at in places
            if at < count or saved[at - count][0] is graph
        }
        found.append(dict(zip(mine, branch.lower(graph, given, list(mine.values())))))
    likes = [next(each[at] for each in found if at in each) for at in places]
    hidden = {key: None for branch in branches for key in branch.hidden}
    for branch, each in zip(branches, found):
        outputs = [each.get(at) or _blank(branch, like) for at, like in zip(places, likes)]
        branch.finish(branch.returned(outputs), hidden)
    inputs = [*captures, *map(writer.held, hidden)]
    shapes = [
        _shape(node.results[at]) if at < count and like.dtype != VARIANT else None
        for at, like in zip(places, likes)
    ]
    attrs: dict[str, Any] = {"Tout": [like.dtype for like in likes], "output_shapes": shapes}
    if index.dtype == _BOOL:
        op, attrs["else_branch"], attrs["then_branch"] = "If", *branches
    else:
        op, attrs["branches"] = "Case", branches
    results = writer.emit(op, index, inputs, **attrs)
    refs = {at: like._replace(name=ref.name) for at, like, ref in zip(places, likes, results)}
    return [refs.get(at, Ref("", 0)) for at in range(len(node.results))]


@writes("while_loop")
def _loop(writer: Writer, node: Node) -> list[Ref]:
    """TensorFlow's gradient takes the first two variables for a counter and its maximum."""
    (graph,), count = node.graphs, len(node.graphs[0].outputs)
    kept = zip(node.results[count + 1 :], [*graph.arguments[1:], *saved_values(graph)])
    recorded = {history: value for history, value in kept if history in writer.needed}
    counters = [writer.constant(start, np.int32) for start in (0, -1)]
    firsts = [*counters, *map(writer.ref, node.operands)]
    shapes: list[Any] = [(), (), (), *map(_shape, graph.inputs[1:])]
    for at in range(3, 3 + count):  # or TensorFlow's optimiser takes the first shape for all
        if shapes[at].rank is None and firsts[at].dtype != VARIANT:
            (firsts[at],) = writer.emit("PlaceholderWithDefault", firsts[at], shape=None)
    body, test = Writer(writer.functions, "while_body"), Writer(writer.functions, "while_cond")

    counter, most, limit, *state = _arguments(body, firsts, shapes)
    given = [body.cast(counter, _INT64), *state]
    found = body.lower(graph, given, [*graph.outputs, *recorded.values()])
    steps, found = found[count:], found[:count]
    lists = [_no_steps(writer, step.dtype)._replace(element=step) for step in steps]
    pushed = [
        body.emit("TensorListPushBack", body.argument(each, None), step)[0]
        for each, step in zip(lists, steps)
    ]
    following, *found = body.returned(
        [*body.emit("AddV2", counter, body.constant(1, np.int32)), *found]
    )
    hidden = list(body.hidden)
    body.finish([following, most, limit, *found, *state[count:], *pushed, *map(body.held, hidden)])

    shapes += [None] * len(lists)
    counter, _, limit, *state = _arguments(test, firsts + lists, shapes)
    going = test.emit("Less", test.cast(counter, _INT64), limit)
    going = test.emit("LogicalAnd", *going, state[0]) if node.attrs["tested"] else going
    test.finish(test.returned(going), hidden)

    inputs = [*firsts, *lists, *map(writer.held, hidden)]
    shapes = [None if ref.dtype == VARIANT else shape for ref, shape in zip(inputs, shapes)]
    shapes += [writer.functions.held[key].shape for key in hidden]
    results = writer.emit("While", inputs, cond=test, body=body, output_shapes=shapes)
    results = [like._replace(name=ref.name) for like, ref in zip(inputs, results)]
    histories = dict(zip(recorded, results[len(firsts) :]))
    rest = [histories.get(each, Ref("", 0)) for each in node.results[count + 1 :]]
    return [*results[3 : 3 + count], writer.cast(results[0], _INT64), *rest]


@exports("loop over")
def _length(*elems: Tensor) -> Tensor:
    return sizes(elems[0])[0]


@exports("vectorized_map")
def _vectorized(*operands: Tensor, graphs: tuple[Graph]) -> list[Tensor]:
    count = len(graphs[0].arguments)
    return as_loop(graphs[0], operands[:count], operands[count:])


@writes("read")
def _read(writer: Writer, node: Node) -> list[Ref]:
    (cell,) = node.attrs["variables"]
    if cell.dtype is tf.variant:  # a table
        return [writer.held(cell, Held(RESOURCE))]
    if cell.owner is not None:
        return [writer.read(cell)]
    bounds = [writer.constant(bound, np.int64) for bound in (tf.int64.min, tf.int64.max)]
    return writer.emit("RandomUniformInt", writer.constant([3], np.int32), *bounds)  # a new key


@writes("assign")
def _assign(writer: Writer, node: Node) -> list[Ref]:
    value = writer.ref(node.operands[0])
    if value.dtype != RESOURCE:  # else a table has changed in place
        handle = writer.variable(*node.attrs["variables"])
        writer.emit("AssignVariableOp", handle, value, effect=True)
    return [value]


@writes("custom_gradient")
def _custom_gradient(writer: Writer, node: Node) -> list[Ref]:
    """The results and the sources pass through one node, whose gradient is a function."""
    results, count, functions = node.saved_results or [], node.attrs["count"], writer.functions
    if not functions.custom_gradients:
        return [*map(writer.ref, results)]
    cells = node.attrs["variables"]
    reads = [*map(writer.read, cells)]
    values, kind = [*results, *node.operands[:count], *cells], f"CustomGradient-{functions.count}"
    inputs = [*map(writer.ref, values[: len(values) - len(cells)]), *reads]
    through = writer.emit("IdentityN", inputs)
    set_attribute(writer.nodes[through[0].node], "_gradient_op_type", "string", kind)

    graph = Graph("a custom gradient", node.results[0].graph, conditional=True)
    with graph.tracing():
        upstreams = [Tensor(graph.argument(v.dtype, v.shape, "upstream")) for v in values]
        try:
            found = node.attrs["backward"](
                upstreams[: len(results)], [*map(Tensor, node.operands[count:])]
            )
        except Exception as error:
            raise Unwritable(
                f"its gradient raises {error!r}. Save with "
                "SaveOptions(experimental_custom_gradients=False)."
            ) from error
        gradients = [None if g is None else tf.convert_to_tensor(g) for g in tf.nest.flatten(found)]
        graph.outputs = [graph.own(g._value) for g in gradients if g is not None]
    backward = Writer(functions, "gradient")
    captures = writer.returned(map(writer.ref, graph.captures))
    writer.pinned += [ref.name for ref in captures]
    given = _arguments(backward, inputs + captures, [*map(_shape, graph.inputs)])
    backward.finish(backward.returned(backward.lower(graph, given, graph.outputs)))
    functions.library.registered_gradients.append(
        message("function.RegisteredGradient")(gradient_func=backward.name, registered_op_type=kind)
    )
    captured = [(writer.name, f"{ref.node}:0") for ref in captures]
    functions.gradients.append((backward, upstreams, [None] * len(results) + gradients, captured))
    return through[: len(results)]


def _element_shape(shape: TensorShape) -> Any:
    return np.array(-1 if shape.rank is None else [-1 if n is None else n for n in shape], np.int32)


@writes("element")
def _element(writer: Writer, node: Node) -> list[Ref]:
    items, index = map(writer.ref, node.operands)
    like = items.element or Ref("", node.attrs["dtype"].as_datatype_enum)
    static = TensorShape(None) if like.dtype == VARIANT else node.attrs["shape"]
    shape = writer.constant(_element_shape(static))
    (found,) = writer.emit("TensorListGetItem", items, index, shape, element_dtype=like.dtype)
    return [like._replace(name=found.name)]


@exports("put")
def _put(items: Tensor, index: Tensor, x: Tensor, how: str) -> Tensor:
    if how == "add":
        x += raw.TensorListGetItem(items, index, tf.shape(x), element_dtype=x.dtype)
    return raw.TensorListSetItem(items, index, x, resize_if_index_out_of_bounds=how == "grow")


@exports("join")
def _join(items: Tensor, like: Tensor, new_axis: bool, dtype: DType, shape: TensorShape) -> Tensor:
    element = _element_shape(shape[1:] if new_axis else TensorShape([None]).concatenate(shape[1:]))
    if not new_axis:
        return raw.TensorListConcatV2(items, element, np.zeros(0, np.int64), element_dtype=dtype)[0]
    if like.dtype is tf.variant:
        return raw.TensorListStack(items, element, element_dtype=dtype)
    return tf.cond(
        tf.reshape(raw.TensorListLength(items), []) > 0,
        lambda: raw.TensorListStack(items, element, element_dtype=dtype),
        lambda: like,
    )


@exports("parts")
def _parts(x: Tensor, like: Tensor, new_axis: bool) -> Tensor:
    if new_axis:
        return raw.TensorListFromTensor(x, -1)
    _, lengths = raw.TensorListConcatV2(like, -1, np.zeros(0, np.int64), element_dtype=x.dtype)
    return raw.TensorListSplit(x, -1, lengths)


@exports("allocate_array")
def _allocate(buffer: Tensor, *like: Tensor, element: TensorShape) -> Tensor:
    """A TensorArray's buffer has a stand-in's shape until its first write."""

    def blank() -> Tensor:
        shape = sizes(like[0]) if like else [size or 0 for size in element._sizes or ()]
        return tf.zeros(joined(sizes(buffer)[:1], shape), buffer.dtype)

    if buffer.shape.rank is not None:
        return blank() if is_unallocated(buffer._value.shape) else buffer
    waiting = (tf.rank(buffer) == 1 + len(UNALLOCATED)) & (tf.size(buffer) == 0)
    return tf.cond(waiting, blank, lambda: buffer)


@exports("empty_list")
def _empty_list(size: Any, dtype: DType) -> Tensor:
    return raw.TensorListReserve(-1, one(size), element_dtype=dtype)


export(
    {
        "if_allocated": lambda x, like: tf.cond(
            tf.size(like) > 0, lambda: x, lambda: tf.zeros_like(like, x.dtype)
        ),
        "index_inside_array": first,
    }
)
refuse(
    {
        "it runs Python. Write it in tf ops": "numpy_function, pure_numpy_function, py_function",
        "it is the gradient of a TensorArray that grows. Give the array a fixed size": "clear",
        "it runs under a distribution strategy. Trace the function outside strategy.run": (
            "all_reduce, all_gather, broadcast, share, strategy.run"
        ),
        "it writes files. Leave it out of the saved function": "summary, Checkpoint.write",
        "it is in no graph": "call, custom_vjp, detach, raw",
    }
)
