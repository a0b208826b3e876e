"""Variable: a tensor that can be assigned to."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfmini._core import hooks, rules
from tfmini._core.context import context, init_scope, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for
from tfmini._core.dtypes import NUMBER, DType, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief, must_be
from tfmini._core.op import Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, show
from tfmini._core.state import Cell
from tfmini._core.tensor import Operand, Tensor, TensorLike, converts_to_tensor, numpy_text
from tfmini._core.trackable import VARIABLE_VALUE, Trackable
from tfmini._core.values import Concrete, Value
from tfmini._engine.eager import update
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.gather import gather, gather_nd
from tfmini._ops.array.scatter import GATHER_ND, SCATTER, IndexedSlices
from tfmini._ops.array.shapes import IDENTITY, expand_dims
from tfmini._ops.array.subscript import assignment, subscript

_serials = itertools.count()


class _Creators(threading.local):
    stack: tuple[Callable[..., Any], ...] = ()  # outermost first


_creators = _Creators()


class VariableSynchronization(enum.Enum):
    """When the copies of a distributed variable are made equal."""

    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    """How the values that replicas give a distributed variable are combined."""

    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)


def _member(kind: type[enum.Enum], value: object, argument: str) -> Any:
    """A member of `kind` from itself or its number. None is the default, whose number is 0."""
    try:
        return kind(0 if value is None else value)
    except ValueError:
        wanted = f"a tf.{kind.__name__}: {', '.join(kind.__members__)}"
        raise must_be("Variable", argument, value, wanted) from None


def _delta_rule(x: Value, delta: Value) -> Shape:
    return rules.merge(x.shape, delta.shape, "the variable and `delta`")


_DELTA = {"variable": NUMBER, "delta": NUMBER}
ASSIGN_ADD = Op("assign_add", _DELTA, _delta_rule, lambda xp, x, delta: x + delta)
ASSIGN_SUB = Op("assign_sub", _DELTA, _delta_rule, lambda xp, x, delta: x - delta)


def _scatter(how: str, summary: str) -> Callable[..., Any]:
    def method(
        self: Variable,
        sparse_delta: IndexedSlices,
        use_locking: bool = False,
        name: str | None = None,
    ) -> Variable:
        if not isinstance(sparse_delta, IndexedSlices):
            raise must_be("scatter", "sparse_delta", sparse_delta, "a tf.IndexedSlices")
        indices, values = expand_dims(sparse_delta.indices, -1), sparse_delta.values
        if values.shape.rank == 0:
            values = broadcast_like(values, GATHER_ND(self, indices))
        return self._update(SCATTER, indices, values, how=how)

    method.__doc__ = f"{summary} the rows that an IndexedSlices names, in place."
    return method


def _scatter_nd(how: str, summary: str) -> Callable[..., Any]:
    def method(
        self: Variable, indices: Operand, updates: Operand, name: str | None = None
    ) -> Variable:
        return self._update(SCATTER, indices, updates, how=how)

    method.__doc__ = f"{summary} the elements or slices at some coordinates, in place."
    return method


class _Creatable(type):
    """A metaclass, since after `__new__` Python would initialise a creator's variable again."""

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        if cls is not Variable or not _creators.stack:
            return super().__call__(*args, **kwargs)
        bound = inspect.signature(cls).bind(*args, **kwargs)
        bound.apply_defaults()
        return _create(_creators.stack, **bound.arguments)


class Variable(TensorLike, Trackable, metaclass=_Creatable):
    """A tensor that can be assigned to, and that tapes watch. Every update is atomic.

    >>> v = tf.Variable([1.0, 2.0])
    >>> v.assign_add([10.0, 10.0])[0].assign(0.0)
    <tf.Variable 'Variable:0' shape=(2,) dtype=float32, numpy=array([ 0., 12.], dtype=float32)>
    """

    _initializer: Any = None
    _in_graph_mode = False

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if variable_def is not None or not experimental_enable_variable_lifting:
            raise UnimplementedError(
                "Variable: tfmini has no `variable_def`, and always lifts out of functions."
            )
        if initial_value is None:
            raise ArgumentError("Variable: `initial_value` is None. Pass a tensor or a function.")
        if constraint is not None and not callable(constraint):
            raise ArgumentError(f"Variable: `constraint` is {brief(constraint)}, not a function.")
        self.constraint = constraint
        self.synchronization = _member(VariableSynchronization, synchronization, "synchronization")
        self.aggregation = _member(VariableAggregation, aggregation, "aggregation")
        value = _initial(initial_value, None if dtype is None else as_dtype(dtype))
        if shape is None:
            shape = value.shape if validate_shape else None
        declared = TensorShape(shape)._symbolic()
        if not rules.compatible(declared, value.shape):
            raise ShapeError(
                f"Variable: `initial_value` has shape {show(value.shape)}, which does not fit "
                f"`shape` {show(declared)}."
            )
        label = f"{context.scope}{name or 'Variable'}:0"
        self._cell = Cell(value, declared, label, weakref.ref(self))
        on_read = self.synchronization is VariableSynchronization.ON_READ
        self._trainable = not on_read if trainable is None else bool(trainable)
        self._strategy, self._serial = context.strategy, next(_serials)
        if context.strategy is not None:
            context.strategy._adopt(self)
        if context.graph is not None:
            context.graph.made(self)
        traced = context.graph or context.left
        for graph in traced.lineage() if traced else ():
            graph.makes_variables = True

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "read_value" in vars(cls) and "__tf_tensor__" not in vars(cls):  # it may have no cell
            cls.__tf_tensor__ = lambda self, *_, **__: self.read_value()  # type: ignore[method-assign]

    @property
    def _unique_id(self) -> str:
        """What Keras's optimizers know it by."""
        return f"{self.name}_{self._serial}"

    @property
    def _handle_name(self) -> str:
        return self._cell.name

    @_handle_name.setter
    def _handle_name(self, name: str) -> None:
        self._cell.name = name

    @property
    def _shared_name(self) -> str:
        return self.name.removesuffix(":0")

    @property
    def dtype(self) -> DType:
        return self._cell.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape._of(self._cell.shape)

    @property
    def name(self) -> str:
        return self._cell.name

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def device(self) -> str:
        return Tensor(self._cell.value).device

    @property
    def initializer(self) -> Any:
        """For a variable of a tf.Graph, the operation that gives it its initial value."""
        return self._initializer

    @property
    def graph(self) -> Any:
        """The tf.Graph that it was made in."""
        if not hasattr(self._cell, "graph"):
            raise AttributeError("Only a variable of a tf.Graph has a `graph` and an `op`.")
        return self._cell.graph

    @property
    def op(self) -> Any:
        if not hasattr(self._cell, "graph"):  # as for what an assignment gives, which is this
            return None if context.graph is None else self.read_value().op
        return self.graph._operation(self._cell)

    @property
    def handle(self) -> Variable:
        """What tf.raw_ops take for it, which is itself."""
        return self

    def initialized_value(self) -> Tensor:
        return self.read_value()

    def read_value(self) -> Tensor:
        """The present value, as a tensor that later assignments leave alone."""
        return self._cell.read()

    def value(self) -> Tensor:
        return self.read_value()

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if self._strategy is not None and context.replica is not None:
            return context.replica._read(self)
        return self._cell.read()

    def _serialize_to_tensors(self) -> dict[str, Variable]:
        return {VARIABLE_VALUE: self}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        self.assign(restored_tensors[VARIABLE_VALUE])

    def set_shape(self, shape: object) -> None:
        """Declare more of the static shape."""
        merged = self.shape.merge_with(shape)
        merged.assert_is_compatible_with(self._cell.value.shape)
        self._cell.shape = merged._symbolic()

    def eval(self, session: object = None) -> Any:
        return hooks.evaluate(self if hasattr(self, "graph") else self.read_value(), None, session)

    def _assign(self, op: Op | None, value: Operand, read_value: bool) -> Any:
        name, argument = ("assign", "value") if op is None else (op.name, "delta")
        dtype = None if converts_to_tensor(value) else self.dtype
        value = as_tensor(value, dtype, op=name, argument=argument, truncate=True)
        result = self._update(op, value)
        return result if read_value or result is not self else None

    def _update(self, op: Op | None, *operands: Any, **attrs: object) -> Any:
        """Every assignment: the new value is `op(self, *operands)`, or with no op the operand."""
        if context.replica is not None:
            context.replica._update_variable(self, op, operands, attrs)
        elif op is None:
            self._cell.assign(*operands)
        else:
            update(self._cell, op, *operands, **attrs)
        return self if context.graph is None else context.graph.assigned(self)

    def assign(
        self,
        value: Operand,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replace the value."""
        return self._assign(None, value, read_value)

    def assign_add(
        self,
        delta: Operand,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Add a tensor of the same shape."""
        return self._assign(ASSIGN_ADD, delta, read_value)

    def assign_sub(
        self,
        delta: Operand,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Subtract a tensor of the same shape."""
        return self._assign(ASSIGN_SUB, delta, read_value)

    scatter_update, scatter_nd_update = _scatter("set", "Replace"), _scatter_nd("set", "Replace")
    scatter_add, scatter_nd_add = _scatter("add", "Add to"), _scatter_nd("add", "Add to")
    scatter_sub = _scatter("subtract", "Subtract from")
    scatter_nd_sub = _scatter_nd("subtract", "Subtract from")
    scatter_min, scatter_nd_min = _scatter("min", "Lower"), _scatter_nd("min", "Lower")
    scatter_max, scatter_nd_max = _scatter("max", "Raise"), _scatter_nd("max", "Raise")
    scatter_mul, scatter_div = _scatter("multiply", "Multiply"), _scatter("divide", "Divide")

    def sparse_read(self, indices: Operand, name: str | None = None) -> Tensor:
        """Some rows."""
        return GATHER_ND(self, expand_dims(indices, -1))

    def gather_nd(self, indices: Operand, name: str | None = None) -> Tensor:
        """The elements or slices at some coordinates."""
        return GATHER_ND(self, indices)

    def __getitem__(self, key: object) -> Tensor:
        return _Slice(self, key)

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError("A variable takes no item assignment. Write v[...].assign(value).")

    def _in_place(self, other: object) -> Any:
        if hasattr(self, "graph"):  # as TensorFlow 1 allowed
            return NotImplemented
        raise RuntimeError(
            "`+=` and its kin would replace the variable by a tensor. Use v.assign_add, "
            "v.assign_sub or v.assign to change it."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place

    def __hash__(self) -> int:
        if context.graph is None:
            raise TypeError("Variable is unhashable, since == is elementwise. Use variable.ref().")
        return id(self)

    def __copy__(self) -> Variable:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))  # the cell too, so that an assignment shows in both
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: item for key, item in vars(self).items() if key != "_cell"}
        arguments = (type(self), Tensor(self._cell.value.alias()), self.shape, self.name)
        return _restore, arguments, state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._strategy is not None:
            self._strategy._adopt(self)

    def __repr__(self) -> str:
        head = f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}"
        if context.graph is not None:
            return f"{head}>"
        return f"{head}, numpy={numpy_text(self._cell.value.numpy(), repr)}>"


functools.update_wrapper(_Creatable.__call__, Variable.__init__)  # for inspect.signature


def _create(stack: tuple[Callable[..., object], ...], /, **arguments: object) -> Any:
    if stack:
        return stack[-1](functools.partial(_create, stack[:-1]), **arguments)
    return type.__call__(Variable, **arguments)


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., object]) -> Iterator[None]:
    """In this block, tf.Variable gives `variable_creator(next_creator, **arguments)`.

    >>> with tf.variable_creator_scope(lambda make, **given: make(**given | {"trainable": False})):
    ...     tf.Variable(1.0).trainable
    False
    """
    if not callable(variable_creator):
        wanted = "a function of (next_creator, **kwargs)"
        raise must_be("variable_creator_scope", "variable_creator", variable_creator, wanted)
    with setting(_creators, stack=(*_creators.stack, variable_creator)):
        yield


def _initial(initial_value: object, dtype: DType | None) -> Concrete:
    value = initial_value() if callable(initial_value) else initial_value
    tensor = as_tensor(value, dtype, op="Variable", argument="initial_value", truncate=True)
    if context.graph is not None:
        tensor = context.graph.lift(tensor)
    with init_scope():
        return IDENTITY(tensor)._eager


def _restore(cls: type[Variable], value: Tensor, shape: TensorShape, name: str) -> Variable:
    made = object.__new__(cls)
    made._cell = Cell(value._eager, shape._symbolic(), name, weakref.ref(made))
    return made


class _Slice(Tensor):
    """`variable[key]`: a tensor that can also be assigned to."""

    __slots__ = ("_variable", "_key")

    def __init__(self, variable: Variable, key: Any) -> None:
        super().__init__(subscript(variable, key)._value)
        self._variable, self._key = variable, key

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return Tensor(self._value)

    def assign(self, value: Operand, name: str | None = None) -> Variable:
        """Replace this part of the variable."""
        op, operands, attrs = assignment(self._variable.read_value(), self._key, value)
        return self._variable._update(op, *operands, **attrs)


def _beside_the_variable(function: Callable[..., Tensor]) -> None:
    """Read rows of a variable on the variable's device, so that only the rows move."""

    @dispatch_for(function, Variable)
    def handler(params: object, **others: object) -> Tensor:
        if not isinstance(params, Variable) or params._cell.device in (None, context.device):
            return NotImplemented
        with setting(device=params._cell.device):
            return function(params, **others)


_beside_the_variable(gather)
_beside_the_variable(gather_nd)
