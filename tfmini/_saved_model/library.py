"""The functions of a SavedModel, run by calling tfmini's own function for each node."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import tfmini as tf
from tfmini._checkpoint.bundle import MALFORMED
from tfmini._core import nest
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import (
    ArgumentError,
    DataLossError,
    OpError,
    PermissionDeniedError,
    UnimplementedError,
)
from tfmini._core.tensor import Tensor
from tfmini._core.values import SMALL
from tfmini._io.messages import make_ndarray, shape_of
from tfmini._raw_ops import table
from tfmini._raw_ops.control import GROWS
from tfmini._raw_ops.signatures import RESOURCE, signature
from tfmini._saved_model.files import GRAPH, own_asset
from tfmini._saved_model.structures import decode

RESIZES = "resize_if_index_out_of_bounds"  # the attribute by which a write makes a list grow
_MOST_NODES = 2_000_000  # once calls are inlined, which a small file could make 2**100
_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s"}
_READS = {"ReadFile": 0, "InitializeTableFromTextFileV2": 1}  # the input that names the file
_ON_FILES = {
    "WriteFile",
    "MatchingFiles",
    "TextLineDataset",
    "TFRecordDataset",
    "FixedLengthRecordDatasetV2",
}
_ALLOW = "If you trust the model, load it with tf.saved_model.LoadOptions(allow_file_ops=True)."


@contextmanager
def malformed_as(kind: type[OpError], before: str, after: str = "") -> Iterator[None]:
    """In the block, what Python raises on a malformed graph becomes an error of this kind."""
    try:
        yield
    except OpError:
        raise
    except (*MALFORMED, AttributeError, StopIteration) as error:
        raise kind(f"{before} ({type(error).__name__}: {error}).{after}") from error


def parsing(folder: str) -> AbstractContextManager[None]:
    fault = f"saved_model.load: {os.path.join(folder, GRAPH)} is damaged or cut short"
    return malformed_as(DataLossError, fault, " Copy or export the model again.")


def node_of(reference: str) -> str:
    """The name of the node in a reference to one of its results, or to its effect."""
    return reference.lstrip("^").partition(":")[0]


def constant(proto: Any) -> Callable[[], Tensor]:
    """One value that fills a large shape takes no memory until it is used."""
    shape = shape_of(proto.tensor_shape).as_list()
    if math.prod(shape) > SMALL and proto.ByteSize() < SMALL:
        one = type(proto)()
        one.CopyFrom(proto)
        one.ClearField("tensor_shape")
        count = sum(len(values) for field, values in one.ListFields() if "_val" in field.name)
        if count < 2 and not one.tensor_content:
            return functools.partial(tf.fill, shape, make_ndarray(one))
    tensor = as_tensor(make_ndarray(proto), as_dtype(proto.dtype))
    return lambda: tensor


def _attribute(kind: str, attr: Any) -> Any:
    listed = kind.startswith("list(")
    kind = kind[5:-1] if listed else kind
    found = getattr(attr.list if listed else attr, _FIELDS.get(kind, kind))
    plain: dict[str, Callable[[Any], Any]] = {
        "string": lambda text: text.decode(errors="surrogateescape"),
        "shape": shape_of,
        "func": lambda named: named.name,
    }
    convert = plain.get(kind, lambda item: item)
    return [*map(convert, found)] if listed else convert(found)


def _attrs(node: Any) -> dict[str, Any]:
    declared = signature(node.op)
    kinds = [pair for pair in declared.kinds.items() if pair[0] in node.attr]
    return declared.defaults | {key: _attribute(kind, node.attr[key]) for key, kind in kinds}


def _called(node: Any) -> list[str]:
    named = (each for attr in node.attr.values() for each in (attr.func, *attr.list.func))
    return [each.name for each in named if each.name]


def _lacks(node: Any) -> str | None:
    """How to name what tfmini lacks for a node, if it does."""
    if node.op not in table.entries():
        return node.op
    declared, attrs = signature(node.op), _attrs(node)
    unknown = [key for key in node.attr if key not in declared.kinds and key[:1] != "_"]
    lacking = table.ignored(node.op, attrs) + unknown
    for key in [key for key, kind in declared.kinds.items() if "type" in kind]:
        for dtype in set(nest.listed(attrs[key])) - {RESOURCE}:
            try:
                as_dtype(dtype)
            except ArgumentError:
                lacking.append(f"dtype number {dtype}")
    return f"{node.op} ({', '.join(lacking)})" if lacking else None


class Survey(NamedTuple):
    """What a function holds, with all that it calls."""

    size: int
    ops: frozenset[str]
    missing: frozenset[str]


class Library:
    def __init__(
        self, meta: Any, folder: str, allow_file_ops: bool, held: Callable[[int], Any]
    ) -> None:
        library, objects = meta.graph_def.library, meta.object_graph_def
        self.folder, self.allow_file_ops, self.held = folder, allow_file_ops, held
        self.objects, self.described = objects.nodes, objects.concrete_functions
        self._way_out = _ALLOW if folder else "Do that part yourself, and feed its result."
        self.definitions = {each.signature.name: each for each in library.function}
        registered = library.registered_gradients
        self.gradients = {each.registered_op_type: each.gradient_func for each in registered}
        self.constants: dict[tuple[str, str], Callable[[], Tensor]] = {}
        self.own: dict[str, Callable[..., list[Tensor]]] = {}  # op types that the loader serves
        self._surveys: dict[str, Survey | None] = {}

    def survey(self, name: str) -> Survey:
        if name not in self._surveys:
            self._surveys[name] = None
            try:
                self._surveys[name] = self._survey(self.definitions[name].node_def)
            except BaseException:
                del self._surveys[name]
                raise
        if (found := self._surveys[name]) is None:
            raise ValueError(f"the function {name} calls itself")
        return found

    def _survey(self, nodes: Sequence[Any]) -> Survey:
        direct = [node.op for node in nodes if node.op in self.definitions]
        inner = [*map(self.survey, direct + [name for node in nodes for name in _called(node)])]
        nodes = [node for node in nodes if node.op not in self.definitions]
        ops = {node.op for node in nodes}.union(*[each.ops for each in inner])
        for node in nodes:
            if RESIZES in node.attr and node.attr[RESIZES].b:
                ops.add("TensorListResize")
            if node.op == "PrintV2" and b"://" in node.attr["output_stream"].s:
                ops.add("WriteFile")
        missing = frozenset(filter(None, map(_lacks, nodes))).union(*[e.missing for e in inner])
        size = len(nodes + direct) + sum(each.size for each in inner)
        return Survey(size, frozenset(ops), missing)

    def check(self, name: str, label: str) -> Survey:
        return self.allow(self.survey(name), label)

    def allow(self, found: Survey, label: str) -> Survey:
        (size, ops, missing), label = found, f"{label} of {self.folder or 'the graph'}"
        if missing := missing.difference(self.own):
            raise UnimplementedError(
                f"{label} needs op types that tfmini lacks: "
                f"{', '.join(sorted(missing))}. The model's other functions may still work."
            )
        if size > _MOST_NODES:
            raise ValueError(f"{label} comes to {size:,} ops, above the limit of {_MOST_NODES:,}")
        if (used := ops & _ON_FILES) and not self.allow_file_ops:
            raise PermissionDeniedError(
                f"{label} uses files, by {' and '.join(sorted(used))}. {self._way_out}"
            )
        return found

    def call(self, name: str, label: str, inputs: Sequence[object]) -> list[Any]:
        """The flat results of one of the model's own functions, given all but its captures."""
        with parsing(self.folder):
            growing = not GROWS.isdisjoint(self.check(name, label).ops)
            captures = [*map(self.held, self.described[name].bound_inputs)]
            return _Body(self, name, growing, None)(*inputs, *captures)

    def permit(self, op: str, filename: Tensor) -> None:
        """A model may read its own assets."""
        if not (isinstance(path := tf.get_static_value(filename), bytes) and self.folder):
            where = self.folder or "a graph"
            raise PermissionDeniedError(f"{op} in {where} may read any file. {self._way_out}")
        try:
            own_asset(self.folder, os.fsdecode(path), op)
        except PermissionDeniedError as error:
            raise error._reworded(after=f" {self._way_out}") from None


class _Body:
    """A function as the attribute of a node: a branch, a loop's body, or one that is called."""

    def __init__(self, library: Library, name: str, growing: bool, caller: _Frame | None) -> None:
        self.library, self.name, self.growing, self.caller = library, name, growing, caller
        self.definition = definition = library.definitions[name]
        self.nodes = {node.name: node for node in definition.node_def}
        self.arguments = [argument.name for argument in definition.signature.input_arg]
        self.results = [definition.ret[result.name] for result in definition.signature.output_arg]

    def __call__(self, *inputs: object) -> list[Any]:
        return self._run(self.results, *inputs)

    def _run(self, results: list[str], *inputs: object) -> list[Any]:
        frame = _Frame(self, dict(zip(self.arguments, inputs, strict=True)))
        frame.run([*sorted(self.definition.control_ret.values()), *results])
        return [*map(frame.value, results)]

    def _source(self, reference: str) -> str:
        for _ in self.nodes:  # a bound, since the file's nodes may form a circle
            node = self.nodes.get(node_of(reference))
            if node is None or node.op != "Identity":
                break
            reference = node.input[0]
        return reference

    @property
    def unchanged(self) -> set[int]:
        pairs = enumerate(zip(self.arguments, self.results))
        return {at for at, (argument, result) in pairs if self._source(result) == argument}

    @property
    def without_limit(self) -> Callable[..., list[Any]] | None:
        """Of a loop's test `counter < maximum_iterations and rest`, the rest."""
        both = self.nodes.get(node_of(self._source(self.results[0])))
        first = both and both.op == "LogicalAnd" and self.nodes.get(node_of(both.input[0]))
        if both and first and first.op == "Less" and first.input[:2] == self.arguments[:2]:
            return functools.partial(self._run, [both.input[1]])
        return None


class _Frame:
    """One call: the results of the nodes that have run."""

    def __init__(self, body: _Body, arguments: dict[str, Any]) -> None:
        self.body, self.library, self.arguments = body, body.library, arguments
        self.outputs: dict[str, dict[str, list[Any]]] = {}

    def value(self, reference: str) -> Any:
        if ":" not in reference:
            return self.arguments[reference]
        node, output, index = reference.split(":")
        return self.outputs[node][output][int(index)]

    def run(self, references: Sequence[str]) -> None:
        """Run these and all that they need. A file lists its nodes in any order."""
        stack, entered = list(reversed(references)), set()
        while stack:
            name = node_of(stack[-1])
            if name in self.outputs or name in self.arguments:
                stack.pop()
            elif name not in entered:
                entered.add(name)
                needs = [*map(node_of, self._needs(self.body.nodes[name]))]
                if any(each in entered and each not in self.outputs for each in needs):
                    raise ValueError(f"{name} depends on itself")
                stack += reversed(needs)
            else:
                self._step(self.body.nodes[name])

    def _function(self, name: str) -> _Body:
        return _Body(self.library, name, self.body.growing, self)

    def _needs(self, node: Any) -> Sequence[str]:
        return node.input

    def _step(self, node: Any) -> None:
        flat = [self.value(reference) for reference in node.input if reference[0] != "^"]
        if node.op in self.library.definitions:  # a call, as TensorFlow 1's Defun writes it
            called = self._function(node.op)
            named = zip(called.definition.signature.output_arg, called(*flat))
            self.outputs[node.name] = {output.name: [result] for output, result in named}
            return
        declared, attrs, body = signature(node.op), _attrs(node), self.body
        counts = [attrs[x.length] for x in (*declared.inputs, *declared.outputs) if x.length]
        if max(counts, default=0) > _MOST_NODES:
            raise ValueError(f"{node.name} claims too many tensors")
        for key, kind in declared.kinds.items():
            if "func" in kind:
                attrs[key] = nest.map_structure(self._function, attrs[key])
        if node.op == "Const":
            if (body.name, node.name) not in self.library.constants:
                self.library.constants[body.name, node.name] = constant(attrs["value"])
            attrs["value"] = self.library.constants[body.name, node.name]()
        if node.op in _READS and not self.library.allow_file_ops:
            self.library.permit(node.op, flat[_READS[node.op]])
        inputs = declared.grouped(declared.inputs, flat, attrs)
        try:
            apply = self.library.own.get(node.op) or functools.partial(table.apply, node.op)
            results = apply(inputs, attrs | {"growing": body.growing})
        except OpError as error:
            if "the saved node" not in str(error):
                error._reworded(after=f" It is the saved node {node.name!r}, a {node.op}.")
            raise error from None
        if "_gradient_op_type" in node.attr and node.op == "IdentityN":
            results = self._with_gradient(results, node.attr["_gradient_op_type"].s.decode())
        if "_output_shapes" in node.attr:  # which alone tell of a set_shape
            shapes = node.attr["_output_shapes"].list.shape
            results = [*map(_ranked, results, shapes), *results[len(shapes) :]]
        groups = declared.grouped(declared.outputs, results, attrs)
        self.outputs[node.name] = {o.name: nest.listed(g) for o, g in zip(declared.outputs, groups)}

    def _captured(self, number: int) -> Any:
        """What a custom gradient closes over: a part of the model, or a tensor of a caller."""
        saved = self.library.objects[number]
        if not saved.HasField("captured_tensor"):
            return self.library.held(number)
        frame: _Frame | None = self
        while frame and frame.body.name != saved.captured_tensor.concrete_function:
            frame = frame.body.caller
        name, _, index = saved.captured_tensor.name.rpartition(":")
        if frame is None or (frame is not self and name not in {*frame.outputs, *frame.arguments}):
            return None
        if name in frame.arguments:
            return frame.arguments[name]
        frame.run([name])
        return nest.flatten(list(frame.outputs[name].values()))[int(index)]

    def _with_gradient(self, tensors: list[Any], kind: str) -> list[Any]:
        library, name = self.library, self.library.gradients.get(kind, "")
        described = library.described.get(name)
        captures = [*map(self._captured, described.bound_inputs)] if described else [None]

        def gradient(*upstreams: Tensor) -> list[Any]:
            if described is None or any(each is None for each in captures):
                raise UnimplementedError(
                    f"A custom gradient of {library.folder} was not saved whole. Export the model "
                    "with experimental_custom_gradients=True, and no tensor of an outer function "
                    "in the gradient."
                )
            with parsing(library.folder):
                library.check(name, "A custom gradient")
                results = _Body(library, name, True, None)(*upstreams, *captures)
                return _gradients(decode(described.output_signature), results)

        return tf.custom_gradient(lambda *xs: ([*map(tf.identity, xs)], gradient))(*tensors)


def _gradients(specs: object, results: list[Tensor]) -> list[Any]:
    def gradient(spec: object) -> Any:
        if getattr(spec, "name", None) == "IndexedSlicesSpec":
            return tf.IndexedSlices(*[results.pop(0) for _ in range(3)])
        return None if spec is None else results.pop(0)

    return [*map(gradient, nest.flatten(specs))]


def _ranked(x: Any, shape: Any) -> Any:
    unknown = isinstance(x, Tensor) and x.shape.rank is None and not shape.unknown_rank
    return tf.ensure_shape(x, [None] * len(shape.dim)) if unknown else x
