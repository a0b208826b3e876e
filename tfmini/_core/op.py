"""Op: the declaration of a primitive, and `Op.__call__`, which every use of it passes.

An op never asks which mode it is in. The call hands it to the graph being traced, or else to the
engine, and tells the tapes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from tfmini._core import hooks, limits
from tfmini._core.context import context
from tfmini._core.convert import operand_value, shared_dtype
from tfmini._core.dtypes import INDEX, SHAPE_OF, STRING, DType, DTypeSet
from tfmini._core.errors import ArgumentError, OpError
from tfmini._core.indices import as_index
from tfmini._core.rows import Rows
from tfmini._core.tensor import Tensor, TensorLike
from tfmini._core.values import Value

if TYPE_CHECKING:
    from tfmini._graph.plan.needs import Control

Array: TypeAlias = Any  # of NumPy or JAX, according to `xp`
Namespace: TypeAlias = Any  # `xp`: numpy or jax.numpy
Attrs: TypeAlias = dict[str, Any]
Tensors: TypeAlias = list[Tensor]
Upstreams: TypeAlias = list[Any]  # a Tensor for each result, or None where no gradient reaches it
Run: TypeAlias = Callable[[list[Any], Attrs], Any]  # values in; a value or a list of them out

BY_ID: dict[str, Op] = {}
_new: Any = object.__new__


class Fault(NamedTuple):
    """What a check found. `describe(position, *witnesses)` words it for the first bad element."""

    bad: Array
    describe: Callable[..., str]
    witnesses: tuple[Array, ...] = ()  # a few, broadcastable to `bad`


class Check(NamedTuple):
    """A test of values: `find(xp, *operands, **attrs)` returns a Fault.

    It reads the data of the operands at the positions `reads`, and only `.shape` of the others.
    With `only` it applies just to those dtypes of the first operand.
    """

    reads: tuple[int, ...]
    find: Callable[..., Fault]
    only: DTypeSet | None = None


@dataclass(eq=False, repr=False, slots=True)
class Op:
    """A primitive. Data goes by position; attributes, which must be hashable, by keyword.

    name: What its errors call it. Several ops may serve one function, and share its name.
    id: What tables of ops know it by: its name, unless another op has that.
    operands: Each one's name and dtypes. A last name that starts with `*` takes any number.
    rule: `rule(*values, **attrs)` is the only validator, while tracing and at run time alike. It
        returns a shape (the dtype is then the first operand's), a Value, or a list of Values.
    kernel: `kernel(xp, *arrays, **attrs)`. The engine casts its results to the rule's dtypes, and
        does not call it for empty ones. Without a kernel the op is a view: its operand's data in
        the rule's shape.
    indices: The attributes whose values XLA needs at compile time, but which may be tensors. A
        kernel gets a tuple of ints, a rule a tuple of sizes or None.
    gradients: For each operand, `gradient(upstream, result, *operands, **attrs)` or None.
    pullback: In their place, `pullback(upstreams, results, operands, wanted, **attrs)` gives all.
    passes_gradient: In their place, the operand's gradient is the result's, even if sparse.
    check: Run before the kernel, which must not raise on the same values when checks are off.
    elements: A kernel that works on object arrays of sizes, so that they keep their identity.
    runs_on: "host" for NumPy alone, as any op whose shape depends on data; "xla" for XLA alone.
        By default an op is for the host if an operand must be a string.
    quick_on_numpy: `quick_on_numpy(*values, **attrs)` tells if NumPy wins, eagerly on the CPU.
    rows: `rows(*values, **attrs)` tells how it treats rows. Without it, no operand may be padded,
        unless it is a view with no check.
    packed: `packed(strings, *arrays, **attrs)` stands in for the kernel if the first operand is
        many short strings, which it gets as a Packed. Its results are flat, or None to decline.
    in_doubt: `in_doubt(*arrays, *results, **attrs)` tells if NumPy's results may differ from XLA's
        by more than rounding, as for a singular matrix. XLA is then asked.
    in_place: For an update of the first operand, `in_place(xp, ok, *arrays, **attrs)`, which is
        the kernel if the scalar `ok` is true and otherwise changes nothing.
    conforms: Its result is its first operand whenever the two have one shape.
    effect: It runs even if its results are unused, in program order, and once.
    observes: Its effect is only to look at the world outside, so a pipeline may run it again.
    costly: A backward pass uses its saved results and does not compute them again.
    multiplies: It sums products of its operands, as matmul and the convolutions do.
    reduces: Many operand elements decide one of its result.
    refined_by: An attribute that, where it is set, tells more of the shape than TensorFlow knows.
    across_replicas: Its results come from several replicas.
    control: How an op that holds graphs is planned, compiled and driven.
    """

    name: str
    operands: dict[str, DTypeSet]
    rule: Callable[..., Any]
    kernel: Callable[..., Any] | None = None
    _: KW_ONLY
    id: str = ""
    indices: tuple[str, ...] = ()
    gradients: Sequence[Callable[..., Any] | None] = ()
    pullback: Callable[..., Sequence[Any]] | None = None
    passes_gradient: bool = False
    check: Check | None = None
    elements: Callable[..., Any] | None = None
    runs_on: Literal["any", "host", "xla", ""] = ""
    quick_on_numpy: Callable[..., bool] | None = None
    rows: Callable[..., Rows] | None = None
    packed: Callable[..., object] | None = None
    in_doubt: Callable[..., bool] | None = None
    in_place: Callable[..., Any] | None = None
    conforms: bool = False
    effect: bool = False
    observes: bool = False
    costly: bool = False
    multiplies: bool = False
    reduces: bool = False
    refined_by: str | None = None
    across_replicas: bool = False
    control: Callable[[Sequence[Value], Attrs, list[int], bool], Control] | None = None
    run: Run = None  # type: ignore[assignment]  # eagerly; by default the engine's
    declared: list[tuple[str, DTypeSet]] = field(init=False)
    differentiable: bool = field(init=False)
    read_whole: slice = field(init=False)  # the operands whose size adds to its cost

    def __post_init__(self) -> None:
        self.id = self.id or self.name
        if BY_ID.setdefault(self.id, self) is not self:
            raise ValueError(f"Two ops have the id {self.id!r}. Give one of them `id=`.")
        self.declared = list(self.operands.items())
        self.differentiable = bool(self.gradients or self.pullback or self.passes_gradient)
        kinds = list(self.operands.values())
        self.runs_on = self.runs_on or ("host" if STRING in kinds else "any")
        # An op that takes indices, such as gather, reads no more than it writes.
        first_unread = kinds.index(SHAPE_OF) if SHAPE_OF in kinds else None
        self.read_whole = slice(0 if INDEX in kinds else first_unread)
        if self.run is None:
            self.run = self._first_run

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        values = []
        for operand in operands:
            if operand.__class__ is not Tensor:
                values = self._convert(operands)
                break
            values.append(operand._value)
        for name in self.indices:
            attrs[name] = as_index(attrs[name], self.name, name)
        graph = context.graph
        results = self.run(values, attrs) if graph is None else graph.add(self, values, attrs)
        if context.tapes:
            for tape in context.tapes:
                tape.record(self, values, attrs, results)
        if results.__class__ is list:
            return [*map(Tensor, results)]
        tensor = _new(Tensor)
        tensor._value = results
        return tensor

    def convert(self, operands: Sequence[Any], attrs: Attrs) -> list[Value]:
        """The first half of a call: the operands' values, with `attrs` normalised in place."""
        attrs.update({name: as_index(attrs[name], self.name, name) for name in self.indices})
        return self._convert(operands)

    def with_saved_results(
        self, operands: Sequence[Tensor], attrs: Attrs, known: Sequence[Tensor]
    ) -> Any:
        """Take `known` for this op's results: it does not run, but is differentiated as usual."""
        values, results = self.convert(operands, attrs), [t._value for t in known]
        if context.graph is None:
            results = [tensor._eager.alias() for tensor in known]
        else:
            results = context.graph.add(self, values, attrs, saved_results=results)
        for tape in context.tapes:
            tape.record(self, values, attrs, results)
        return [Tensor(result) for result in results]

    def _first_run(self, values: list[Value], attrs: Attrs) -> Any:
        self.run = hooks.runner(self)
        return self.run(values, attrs)

    def operand(self, position: int) -> tuple[str, DTypeSet]:
        """The name and the dtypes of the operand at `position`."""
        last = len(self.declared) - 1
        found = self.declared[position if position < last else last]
        return (f"{found[0][1:]}[{position - last}]", found[1]) if found[0][0] == "*" else found

    def check_for(self, operands: Sequence[Value]) -> Check | None:
        """The check of values, if one applies to operands of these dtypes."""
        check = self.check
        return None if check and check.only and operands[0].dtype not in check.only else check

    def _convert(self, operands: Sequence[Any]) -> list[Value]:
        """Whatever is no tensor yet takes the dtype of the first one in its family."""
        values: list[Any] = []
        loose, last = [], len(self.declared) - 1
        dtypes: dict[DTypeSet, DType | None] = {}
        for position, operand in enumerate(operands):
            if isinstance(operand, TensorLike):
                values.append(operand.__tf_tensor__()._value)
                dtypes.setdefault(self.declared[min(position, last)][1], values[-1].dtype)
            else:
                values.append(None)
                loose.append(position)
        for position in loose:
            name, family = self.operand(position)
            dtype = dtypes.get(family) if family.shared else None
            if family.shared and dtype is None:
                peers = [x for i, x in enumerate(operands) if self.operand(i)[1] is family]
                dtype = shared_dtype(peers)
            values[position] = operand_value(operands[position], dtype, self.name, name)
            dtypes.setdefault(family, values[position].dtype)
        return values

    def infer(
        self, values: Sequence[Value], attrs: Attrs, dtypes_checked: bool = False
    ) -> Value | list[Value]:
        """Check dtypes and shapes, and give those of the results."""
        try:
            if not dtypes_checked:
                self._check_dtypes(values)
            results = self.rule(*values, **attrs)
            if results is None or results.__class__ is tuple:
                results = Value(values[0].dtype, results)
            for result in as_list(results):
                if result.shape:
                    limits.check_shape(result.shape, result.dtype.numpy.itemsize)
        except OpError as error:
            raise error._reworded(f"{self.name}: ") from None
        return results

    def _check_dtypes(self, values: Sequence[Value]) -> None:
        first: dict[DTypeSet, int] = {}
        last = len(self.declared) - 1
        for position, value in enumerate(values):
            family = self.declared[position if position < last else last][1]
            peer = first.setdefault(family, position)
            if family.shared and values[peer].dtype is not value.dtype:
                raise ArgumentError(
                    f"`{self.operand(peer)[0]}` is {values[peer].dtype.name} and "
                    f"`{self.operand(position)[0]}` is {value.dtype.name}, but they must have one "
                    "dtype. Nothing is promoted implicitly: use tf.cast."
                )
            if value.dtype not in family.members:
                raise ArgumentError(
                    f"`{self.operand(position)[0]}` is {value.dtype.name}, but must be one of "
                    f"{family}. Use tf.cast."
                )

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def as_list(results: Any) -> list[Any]:
    return results if results.__class__ is list else [results]
