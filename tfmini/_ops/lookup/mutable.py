"""MutableHashTable. Its cell holds immutable versions, so failed calls undo their inserts too."""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfmini._core import hooks, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor, wrap_object
from tfmini._core.dtypes import EACH, VARIANT, DType, as_dtype, int64, variant
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import KnownShape, Shape, show, unknown
from tfmini._core.state import Cell
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Concrete, Value
from tfmini._engine.eager import update
from tfmini._ops.lookup.tables import Table, check_key_dtype, known

_ABSENT: Any = object()
_ABSENCES = itertools.repeat(_ABSENT)
_LOCK = threading.RLock()


class Version:
    """The contents at one time. The one used last has the dict, and any other how it differs.

    So a change costs its own size, and not that of the table.
    """

    __slots__ = ("entries", "changes", "successor")

    def __init__(self, entries: dict[Any, Any]) -> None:
        self.entries = entries  # which all versions share
        self.changes: tuple[list[Any], list[Any]] = [], []  # keys and values, from its successor's
        self.successor: Version | None = None

    def contents(self) -> dict[Any, Any]:
        """The dict, which is right for as long as the caller holds the lock."""
        path = [self]
        while path[-1].successor is not None:
            path.append(path[-1].successor)
        for holder, heir in itertools.pairwise(path[::-1]):
            holder._hand_over(heir, *heir.changes)
        return self.entries

    def arrays(self) -> list[Array]:
        """Its keys and its values, in the widest dtypes of their kinds."""
        with _LOCK:
            entries = self.contents()
            parts = [*entries], [*entries.values()]
        return [np.array(x, object if np.array(x[:1]).dtype.kind == "S" else None) for x in parts]

    def _hand_over(self, heir: Version, keys: list[Any], values: list[Any]) -> None:
        entries = self.entries
        undo = keys, [*map(entries.get, keys, _ABSENCES)]
        entries.update(zip(keys, values))
        for key in itertools.compress(keys, map(operator.is_, values, _ABSENCES)):
            entries.pop(key, None)
        self.changes, self.successor, heir.changes, heir.successor = undo, heir, ([], []), None

    def changed(self, keys: Array, values: list[Any]) -> Array:
        with _LOCK:
            self._hand_over(made := Version(self.contents()), keys.ravel().tolist(), values)
        return np.array(made, object)


def _of_values(keys: Shape, value_shape: KnownShape) -> Shape:
    return None if keys is None else (*keys, *value_shape)


def _find_rule(table: Value, keys: Value, default: Value, *, value_shape: KnownShape) -> Value:
    shape = _of_values(keys.shape, value_shape)
    if not any(rules.compatible(default.shape, each) for each in (value_shape, shape)):
        raise ShapeError(
            f"the default has shape {show(default.shape)}, but must be one value, of shape "
            f"{value_shape}, or one for each key."
        )
    return Value(default.dtype, shape)


def _find(
    xp: Namespace, table: Array, keys: Array, default: Array, *, value_shape: KnownShape
) -> Array:
    shape = *keys.shape, *value_shape
    defaults = np.broadcast_to(default, shape).reshape(keys.size, *value_shape).tolist()
    with _LOCK:
        found = [*map(table.item().contents().get, keys.ravel().tolist(), defaults)]
    return np.array(found, default.dtype).reshape(shape)


def _insert_rule(table: Value, keys: Value, values: Value, *, value_shape: KnownShape) -> Shape:
    rules.merge(
        values.shape, _of_values(keys.shape, value_shape), "`values`, and those for `keys`,"
    )
    return ()


def _insert(
    xp: Namespace, table: Array, keys: Array, values: Array, *, value_shape: KnownShape
) -> Array:
    return table.item().changed(keys, values.reshape(keys.size, *value_shape).tolist())


def _size(xp: Namespace, table: Array) -> int:
    with _LOCK:
        return len(table.item().contents())


def _export_rule(
    table: Value, *, dtypes: tuple[DType, DType], value_shape: KnownShape
) -> list[Value]:
    count = unknown()
    return [Value(dtypes[0], (count,)), Value(dtypes[1], (count, *value_shape))]


def _export(
    xp: Namespace, table: Array, *, dtypes: tuple[DType, DType], value_shape: KnownShape
) -> list[Array]:
    with _LOCK:
        entries = table.item().contents()
        keys, values = np.array([*entries], dtypes[0].numpy), [*entries.values()]
    return [keys, np.array(values, dtypes[1].numpy).reshape(len(keys), *value_shape)]


def _declared(name: str, operands: str, rule: Any, kernel: Any) -> Op:
    families = {"table": VARIANT, **dict.fromkeys(operands.split(), EACH)}
    return Op(name, families, rule, kernel, runs_on="host", id=f"table_{name}")


_FIND = _declared("lookup", "keys default_value", _find_rule, _find)
_INSERT = _declared("insert", "keys values", _insert_rule, _insert)
_REMOVE = _declared(
    "remove",
    "keys",
    lambda table, keys: (),
    lambda xp, table, keys: table.item().changed(keys, [_ABSENT] * keys.size),
)
_SIZE = _declared("size", "", lambda table: Value(int64, ()), _size)
_EXPORT = _declared("export", "", _export_rule, _export)


class MutableHashTable(Table):
    """A table that takes new keys, also in a tf.function. Its values have the default's shape.

    >>> counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    >>> counts.insert(["cat"], [3])
    >>> counts.lookup(["cat", "dog"]).numpy().tolist()
    [3, 0]
    """

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Operand,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        op = "MutableHashTable"
        super().__init__(
            check_key_dtype(as_dtype(key_dtype), op), as_dtype(value_dtype), name or op
        )
        default = known(default_value, self.value_dtype, op, "default_value")
        self._default_value, self._value_shape = as_tensor(default, self.value_dtype), default.shape
        self._checkpoint = checkpoint
        self._cell = Cell(Concrete.of(np.array(Version({}), object), variant), (), self.name)
        self._cell = self._cell if context.graph is None else context.graph.kept(self._cell)

    def _keys(self, keys: Operand, op: str) -> Tensor:
        return as_tensor(keys, self.key_dtype, op=op, argument="keys")

    def lookup(
        self, keys: object, dynamic_default_values: Operand | None = None, name: str | None = None
    ) -> Any:
        """The value of each key. The default may be replaced, for all keys or for each."""
        given = self._default_value if dynamic_default_values is None else dynamic_default_values
        default = as_tensor(given, self.value_dtype, op="lookup", argument="dynamic_default_values")
        return self._each(
            keys, lambda x: _FIND(self._cell.read(), x, default, value_shape=self._value_shape)
        )

    def insert(self, keys: Operand, values: Operand, name: str | None = None) -> object:
        """Give each key its value, in place of any that it has."""
        found = as_tensor(values, self.value_dtype, op="insert", argument="values")
        keys = self._keys(keys, "insert")
        update(self._cell, _INSERT, keys, found, value_shape=self._value_shape)
        return hooks.last_operation()

    def remove(self, keys: Operand, name: str | None = None) -> object:
        """Drop those of `keys` that are present."""
        update(self._cell, _REMOVE, self._keys(keys, "remove"))
        return hooks.last_operation()

    def size(self, name: str | None = None) -> Tensor:
        return _SIZE(self._cell.read())

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The keys and their values."""
        dtypes = self.key_dtype, self.value_dtype
        keys, values = _EXPORT(self._cell.read(), dtypes=dtypes, value_shape=self._value_shape)
        return keys, values

    def _serialize_to_tensors(self) -> dict[str, Tensor]:
        return dict(zip(("-keys", "-values"), self.export())) if self._checkpoint else {}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        keys = self._keys(restored_tensors["-keys"], "restore")
        values = as_tensor(restored_tensors["-values"], self.value_dtype, op="restore")
        empty = wrap_object(Version({}))
        self._cell.assign(_INSERT(empty, keys, values, value_shape=self._value_shape))

    def __reduce__(self) -> tuple[Any, ...]:
        made = self.key_dtype, self.value_dtype, self._default_value, self.name, self._checkpoint
        return type(self), made, self.export()

    def __setstate__(self, pairs: tuple[Tensor, Tensor]) -> None:
        self.insert(*pairs)
