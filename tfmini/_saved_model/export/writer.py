"""Writer: one of TensorFlow's functions, as it is made from tfmini's graphs."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tfmini._core import nest
from tfmini._core.context import setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import as_dtype, string
from tfmini._core.errors import OpError, UnimplementedError
from tfmini._core.op import Op, as_list
from tfmini._core.shapes import TensorShape
from tfmini._core.state import ASSIGN, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Value, is_small
from tfmini._graph.graph import Graph, Node, Symbolic, upstream
from tfmini._io.messages import message, shape_fields, tensor_fields
from tfmini._ops.random.state import _Stream
from tfmini._raw_ops.signatures import RESOURCE, VARIANT, signature
from tfmini._saved_model.export.table import RAW, REASONS, WRITERS, exporter
from tfmini._saved_model.library import _FIELDS, node_of

PARTS = ("-keys", "-values")  # of a mutable table, in a checkpoint
_BODIES = ("then_branch", "else_branch", "branches", "body")  # their reads and effects are ordered
_READS = ("ReadVariableOp", "LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2")
# Where TensorFlow has no kernel for a dtype, the first of these that has one computes. Each holds
# every value of that dtype. No float stands for an integer, as its sums round and do not wrap.
_WIDER = {
    "bool": "uint8 int32 int64",
    **dict.fromkeys(("int8", "uint8", "int16", "uint16"), "int32 int64"),
    **dict.fromkeys(("int32", "uint32"), "int64"),
    **dict.fromkeys(("float16", "bfloat16"), "float32 float64"),
    "float32": "float64",
    "complex64": "complex128",
}
# These only move, add and multiply, which gives the same bits in int64 as in uint64.
_SIGNLESS = frozenset(
    """BatchMatMulV2 DenseBincount Einsum MatMul Neg OneHot ResizeNearestNeighbor
    SquaredDifference""".split()  # noqa: SIM905
)


class Ref(NamedTuple):
    """A tensor in TensorFlow's function."""

    name: str
    dtype: int
    element: Ref | None = None  # for the history of a loop, what one step leaves in it

    @property
    def node(self) -> str:
        return self.name.partition(":")[0]


class Held(NamedTuple):
    """Something of the model's own, which its functions take as a hidden argument."""

    dtype: int
    shape: Any = ()
    variable: Cell | None = None


class Functions:
    """All the functions of one model."""

    def __init__(self, custom_gradients: bool, assets: Iterable[bytes]) -> None:
        self.library = message("function.FunctionDefLibrary")()
        self.custom_gradients, self.assets = custom_gradients, set(assets)
        self.held: dict[Hashable, Held] = {}
        # Of each custom gradient: its function, its arguments and results, and its captures.
        self.gradients: list[tuple[Writer, Any, Any, list[tuple[str, str]]]] = []
        self.count = 0


class Unwritable(UnimplementedError):
    """An op has no form in TensorFlow."""


def _attribute(kind: str, value: Any) -> dict[str, Any]:
    listed = kind.startswith("list(")
    kind = kind[5:-1] if listed else kind
    fields: dict[str, Callable[[Any], Any]] = {
        "string": lambda text: (
            text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
        ),
        "shape": shape_fields,
        "func": lambda writer: {"name": writer.name},
        "tensor": tensor_fields,
    }
    convert, field = fields.get(kind, lambda item: item), _FIELDS.get(kind, kind)
    return {"list": {field: [*map(convert, value)]}} if listed else {field: convert(value)}


def set_attribute(owner: Any, key: str, kind: str, value: Any) -> None:
    owner.attr[key].CopyFrom(message("attr_value.AttrValue")(**_attribute(kind, value)))


def _is_kept(node: Node) -> bool:
    if node.op is RAW:
        return not node.results or node.attrs["op_type"] == "CheckNumerics"
    if node.op is ASSIGN:  # TensorFlow keeps the state of its random ops inside them
        return not isinstance(node.attrs["variables"][0], _Stream)
    if node.graphs:
        return any(_is_kept(each) for graph in node.graphs for each in graph.nodes)
    return node.has_effect


def expanded(graph: Graph, node: Node) -> tuple[Graph, list[Symbolic]]:
    """The ops that a node's exporter calls, and their values for the node's results."""
    scratch, function = Graph("an exporter", graph, conditional=True), cast(Any, exporter(node.op))
    with scratch.tracing(), setting(replaying=node.source):
        indices = {name: Tensor(value) for name, value in node.indices.items()}
        results = nest.flatten(function(*map(Tensor, node.operands), **node.attrs, **indices))
        return scratch, [scratch.own(as_tensor(x)._value) for x in results[: len(node.results)]]


class Writer:
    def __init__(self, functions: Functions, name: str, flat: bool = False) -> None:
        """A `flat` one writes a model's top graph, where a tensor's name has no output's."""
        functions.count += 1
        self.functions, self._flat = functions, flat
        self.name = f"__inference_{re.sub(r'[^A-Za-z0-9_]', '', name)}_{functions.count}"
        self.nodes: dict[str, Any] = {}
        self.hidden: dict[Hashable, Ref] = {}
        self.refs: dict[Value, Ref] = {}
        self.needed: set[Value] = set()
        self.pinned: list[str] = []  # nodes that a custom gradient reads
        self.last_effect: list[str] = []
        self._reads: list[str] = []  # since the last effect
        self._arguments: list[tuple[Ref, Any]] = []
        self._constants: dict[Hashable, Ref] = {}
        self._names: collections.Counter[str] = collections.Counter()

    def _unique(self, base: str) -> str:
        name = base = re.sub(r"[^A-Za-z0-9_./-]|^[_/-]", "x", base) or "x"
        while self._names[name]:
            self._names[base] += 1
            name = f"{base}_{self._names[base] - 1}"
        self._names[name] = 1
        return name

    def argument(self, like: Ref, shape: object, name: str = "arg") -> Ref:
        ref = like._replace(name=self._unique(re.sub("[^a-z0-9]", "_", name.lower())))
        self._arguments.append((ref, None if ref.dtype == VARIANT else shape))
        return ref

    def held(self, key: Hashable, held: Held | None = None) -> Ref:
        if key not in self.hidden:
            found = self.functions.held.setdefault(key, held) if held else self.functions.held[key]
            self.hidden[key] = Ref(self._unique("captured"), found.dtype)
        return self.hidden[key]

    def variable(self, cell: Cell) -> Ref:
        return self.held(cell, Held(RESOURCE, (), cell))

    def read(self, cell: Cell) -> Ref:
        dtype = cell.dtype.as_datatype_enum
        return self.emit("ReadVariableOp", self.variable(cell), dtype=dtype)[0]

    def constant(self, value: Any, dtype: Any = None) -> Ref:
        array = np.asarray(value, dtype)
        contents = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
        key = array.dtype, array.shape, contents
        if key not in self._constants:
            number = as_dtype(array.dtype).as_datatype_enum
            self._constants[key] = self.emit("Const", value=array, dtype=number)[0]
        return self._constants[key]

    def ref(self, value: Value) -> Ref:
        if value in self.refs:
            return self.refs[value]
        known: Any = value.constant if isinstance(value, Symbolic) else value
        if not isinstance(known, Concrete) or known.dtype.as_datatype_enum == VARIANT:
            raise Unwritable("it uses a dataset, an iterator or a tensor of another trace.")
        text = known.numpy().item() if known.dtype is string and not known.shape else None
        if text in self.functions.assets:
            return self.held(text, Held(string.as_datatype_enum))
        if is_small(known.shape):
            return self.constant(known.numpy())
        self.functions.held.setdefault(known, Held(known.dtype.as_datatype_enum, known.shape))
        return self.held(known)

    def cast(self, ref: Ref, dtype: int) -> Ref:
        if ref.dtype in (dtype, RESOURCE, VARIANT):
            return ref
        return self.emit("Cast", ref, DstT=dtype)[0]

    def emit(
        self, op: str, *inputs: Any, name: str = "", effect: bool = False, **given: Any
    ) -> list[Ref]:
        """Add a node, with casts around it if TensorFlow lacks a kernel for its dtypes."""
        declared = signature(op)
        dtypes = [[r.dtype for r in x] if isinstance(x, list) else x.dtype for x in inputs]
        if op in ("ConcatV2", "StridedSlice") and VARIANT in nest.flatten(dtypes):
            raise Unwritable("TensorFlow neither joins nor slices lists.")
        wanted = declared.defaults | declared.implied(dtypes) | given
        attrs = wanted | {
            k: _with_kernel(op, wanted[k], have) for k, have in declared.dtypes.items()
        }
        taken = [dtype for each in declared.inputs for dtype in declared.types(each, attrs)]
        given_refs = [ref for each in inputs for ref in as_list(each)]
        flat = [*map(self.cast, given_refs, taken)]
        node = message("node_def.NodeDef")(name=self._unique(name or op), op=op)
        node.input.extend(ref.name for ref in flat)
        for key, kind in declared.kinds.items():
            is_default = key in declared.defaults and attrs[key] == declared.defaults[key]
            if "type" in kind or not is_default:
                set_attribute(node, key, kind, attrs[key])
        self.nodes[node.name] = node
        called = nest.flatten([given[key] for key in _BODIES if key in given])
        effect = effect or any(writer.last_effect for writer in called)
        if effect or op in _READS or any(writer._reads for writer in called):
            self._order(node, effect)
        results: list[Ref] = []
        for output in declared.outputs:
            pairs = zip(declared.types(output, attrs), declared.types(output, wanted))
            for at, (dtype, asked) in enumerate(pairs):
                place = len(results) if self._flat else f"{output.name}:{at}"
                results.append(self.cast(Ref(f"{node.name}:{place}", dtype), asked))
        return results

    def _order(self, node: Any, effect: bool) -> None:
        """TensorFlow runs nodes in any order that their inputs allow."""
        node.input.extend(f"^{name}" for name in self.last_effect + (self._reads if effect else []))
        if effect:
            self.last_effect, self._reads = [node.name], []
        else:
            self._reads.append(node.name)

    def step(self, op: str, *inputs: object, name: str = "", after: Iterable[str] = ()) -> str:
        """The name of a new node, which waits for those `after`."""
        self.emit(op, *inputs, name=name)
        node = next(reversed(self.nodes.values()))
        node.input.extend(f"^{each}" for each in after)
        return node.name

    def saver(
        self, path: Ref, state: Mapping[str, Any], handle: Callable[[Any], Ref]
    ) -> dict[str, Any]:
        """Add the nodes that TensorFlow's Saver runs, and give the fields of a SaverDef.

        `state` has a variable's cell, or a mutable table, for each key of the checkpoint.
        """

        def places(keys: Collection[str]) -> list[Ref]:
            whole = self.constant([b""] * len(keys), object)
            return [path, self.constant([*map(str.encode, keys)], object), whole]

        saving, assigned = [], []
        if cells := {key: each for key, each in state.items() if isinstance(each, Cell)}:
            dtypes = [cell.dtype.as_datatype_enum for cell in cells.values()]
            handles = [*map(handle, cells.values())]
            values = [self.emit("ReadVariableOp", h, dtype=t)[0] for h, t in zip(handles, dtypes)]
            saving.append(self.step("SaveV2", *places(cells), values))
            restored = self.emit("RestoreV2", *places(cells), dtypes=dtypes)
            assigned += [self.step("AssignVariableOp", *pair) for pair in zip(handles, restored)]
        for key, table in [pair for pair in state.items() if pair[0] not in cells]:
            dtypes = [table.key_dtype.as_datatype_enum, table.value_dtype.as_datatype_enum]
            pairs = self.emit("RestoreV2", *places([key + n for n in PARTS]), dtypes=dtypes)
            assigned.append(self.step("LookupTableImportV2", handle(table._cell), *pairs))
        saved = self.step("Identity", path, name="control_dependency", after=saving)
        restore = self.step("NoOp", name="restore_all", after=assigned)
        names = {"filename_tensor_name": path.name, "save_tensor_name": f"{saved}:0"}
        return names | {"restore_op_name": restore, "version": 2}

    def lower(self, graph: Graph, inputs: Sequence[Ref], wanted: Sequence[Value]) -> list[Ref]:
        """Add the nodes that `wanted` and the effects need. `inputs` may leave out captures."""
        self.refs.update(zip(graph.inputs, inputs))
        self.needed.update(wanted)
        live = []
        for node in reversed(graph.nodes):
            if _is_kept(node) or any(r in self.needed and r.constant is None for r in node.results):
                live.append(node)
                self.needed.update(node.inputs)
        for outer, inner in graph.captures.items():
            if inner not in self.refs and inner in self.needed:
                self.refs[inner] = self.ref(outer)
        for node in reversed(live):
            try:
                self.refs.update(zip(node.results, self._node(graph, node)))
            except OpError as error:
                if graph.name == "an exporter" or getattr(error, "placed", False):
                    raise
                failure = Unwritable(
                    f"{node.op.name} cannot be written: {error}{node.source or ''}"
                )
                failure.placed = True  # type: ignore[attr-defined]
                raise failure from None
        return [*map(self.ref, wanted)]

    def _node(self, graph: Graph, node: Node) -> Sequence[Ref]:
        op: Op = node.op
        if node.saved_results is not None and op.id != "custom_gradient":
            return [
                self.ref(v) if r in self.needed else Ref("", 0)
                for r, v in zip(node.results, node.saved_results)
            ]
        if op is RAW:
            declared = signature(node.attrs["op_type"])
            inputs = declared.grouped(
                declared.inputs, [*map(self.ref, node.operands)], node.attrs["attrs"]
            )
            return self.emit(declared.name, *inputs, effect=_is_kept(node), **node.attrs["given"])
        is_exported = exporter(op) is not None  # which loads the writers too
        if op.id in WRITERS:
            return WRITERS[op.id](self, node)
        if not is_exported:
            raise Unwritable(f"{REASONS.get(op.id, 'tfmini has no exporter for it')}.")
        (scratch, outputs), known = expanded(graph, node), len(self.nodes)
        asked = [(r, o) for r, o in zip(node.results, outputs, strict=True) if r in self.needed]
        found = dict(zip([r for r, _ in asked], self.lower(scratch, [], [o for _, o in asked])))
        found = {r: self.cast(ref, r.dtype.as_datatype_enum) for r, ref in found.items()}
        if len(node.results) == 1 and found and len(self.nodes) > known:
            self._note_shape(found[node.results[0]], node.results[0])
        return [found.get(result, Ref("", 0)) for result in node.results]

    def _note_shape(self, ref: Ref, value: Value) -> None:
        """TensorFlow may know less of a shape than tfmini does."""
        last = next(reversed(self.nodes.values()))
        outputs = signature(last.op).outputs
        lone = len(outputs) == 1 and not signature(last.op).is_list(outputs[0])
        is_its = lone and ref.name.startswith(f"{last.name}:")
        if is_its and ref.dtype != VARIANT and value.shape is not None:
            set_attribute(last, "_output_shapes", "list(shape)", [TensorShape._of(value.shape)])

    def finish(self, results: Sequence[Ref], hidden: Iterable[Hashable] | None = None) -> str:
        """Enter the function in the library, with `hidden` as its last arguments."""
        keys = list(self.hidden if hidden is None else hidden)
        held: Mapping[Hashable, Held] = self.functions.held
        arguments = self._arguments + [(self.held(key), held[key].shape) for key in keys]
        made = self.functions.library.function.add()
        made.signature.name = self.name
        for at, (ref, shape) in enumerate(arguments):
            made.signature.input_arg.add(name=ref.name, type=ref.dtype)
            set_attribute(made.arg_attr[at], "_output_shapes", "list(shape)", [shape])
        for declared, key in zip(made.signature.input_arg[len(self._arguments) :], keys):
            if (cell := held[key].variable) is not None:
                shape = shape_fields(TensorShape._of(cell.shape))
                declared.handle_data.add(dtype=cell.dtype.as_datatype_enum, shape=shape)
        for at, ref in enumerate(results):
            name = self._unique(f"output_{at}")
            made.signature.output_arg.add(name=name, type=ref.dtype)
            made.ret[name] = ref.name
        made.signature.control_output.extend(self.last_effect)
        made.control_ret.update({name: name for name in self.last_effect})
        made.node_def.extend(self.reached([*made.ret.values(), *self.last_effect, *self.pinned]))
        made.signature.is_stateful = any(signature(node.op).stateful for node in made.node_def)
        return self.name

    def define(self, graph: Graph, names: Iterable[str]) -> str:
        """Enter a whole graph as the function, with these names for its arguments."""
        given = [
            self.argument(Ref("", v.dtype.as_datatype_enum), TensorShape._of(v.shape), name)
            for v, name in zip(graph.arguments, names)
        ]
        return self.finish(self.returned(self.lower(graph, given, graph.outputs)))

    def reached(self, references: Iterable[str]) -> list[Any]:
        def inputs(name: str) -> Iterable[str]:
            return map(node_of, self.nodes[name].input) if name in self.nodes else ()

        found = set(upstream(map(node_of, references), inputs))
        return [node for name, node in self.nodes.items() if name in found]

    def returned(self, refs: Iterable[Ref]) -> list[Ref]:
        """Results of their own, as TensorFlow's gradients of functions expect."""
        return [ref._replace(name=self.emit("Identity", ref)[0].name) for ref in refs]


def _with_kernel(op: str, dtype: int, have: Sequence[int]) -> int:
    if dtype in have or dtype in (RESOURCE, VARIANT):
        return dtype
    own = as_dtype(dtype).name
    for name in ("int64" if own == "uint64" and op in _SIGNLESS else _WIDER.get(own, "")).split():
        if as_dtype(name).as_datatype_enum in have:
            return as_dtype(name).as_datatype_enum
    raise Unwritable(f"TensorFlow has no {op} for {own}. Cast to a dtype that it takes.")
