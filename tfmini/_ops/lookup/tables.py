"""Tables that never change, from strings or integers to any values."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tfmini._core.convert import as_tensor, wrap, wrap_object
from tfmini._core.dtypes import EACH, INTEGER, STRING, VARIANT, DType, as_dtype, int64, string
from tfmini._core.errors import ArgumentError, FailedPreconditionError, ShapeError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.create import constant, get_static_value
from tfmini._ops.sparse.tensor import SparseTensor


class KeyValueTensorInitializer:
    """The keys and the values of a table, as two tensors of one shape.

    >>> tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2], value_dtype=tf.int64).value_dtype
    tf.int64
    """

    def __init__(
        self,
        keys: Operand,
        values: Operand,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        op = "KeyValueTensorInitializer"
        self._keys = _known(keys, key_dtype, op, "keys")
        self._values = _known(values, value_dtype, op, "values")
        self.key_dtype, self.value_dtype = as_dtype(self._keys.dtype), as_dtype(self._values.dtype)
        if self.key_dtype is not string and not self.key_dtype.is_integer:
            raise ArgumentError(
                f"{op}: `keys` are {self.key_dtype.name}, but must be strings or integers."
            )
        if self._keys.shape != self._values.shape:
            raise ShapeError(
                f"{op}: `keys` have shape {self._keys.shape} and `values` {self._values.shape}. "
                "Give one scalar value for each key."
            )


def _known(value: Operand, dtype: Any, op: str, argument: str) -> np.ndarray:
    tensor = as_tensor(value, None if dtype is None else as_dtype(dtype), op=op, argument=argument)
    known = get_static_value(tensor)
    if known is None:
        raise ArgumentError(
            f"{op}: `{argument}` must be known while tracing, but is {tensor!r}. Make the table "
            "outside the traced function."
        )
    return np.asarray(known, tensor.dtype.numpy)


def _rule(keys: Value, table: Value, values: Value) -> Value:
    return Value(values.dtype, keys.shape)


def _find_strings(xp: Namespace, keys: Array, table: Array, values: Array) -> Array:
    rows = map(table.item().get, keys.ravel().tolist(), itertools.repeat(-1))
    return values[np.fromiter(rows, np.intp, keys.size)].reshape(keys.shape)


def _find_integers(xp: Namespace, keys: Array, table: Array, values: Array) -> Array:
    flat = keys.ravel()
    rows = xp.minimum(xp.searchsorted(table, flat), len(table) - 1)
    return values[xp.where(table[rows] == flat, rows, -1)].reshape(keys.shape)


# `values` ends with the default. Integer keys are searched for, which XLA can do within a program.
_FIND_STRINGS = Op(
    "lookup",
    {"keys": STRING, "table": VARIANT, "values": EACH},
    _rule,
    _find_strings,
    id="lookup_strings",
)
_FIND_INTEGERS = Op(
    "lookup",
    {"keys": INTEGER, "table": INTEGER, "values": EACH},
    _rule,
    _find_integers,
    id="lookup_integers",
)


class StaticHashTable:
    """Maps each key to its value, and any other to `default_value`.

    >>> pairs = tf.lookup.KeyValueTensorInitializer(["cat", "dog"], [1, 2])
    >>> tf.lookup.StaticHashTable(pairs, 0).lookup(tf.constant(["dog", "eel"])).numpy().tolist()
    [2, 0]
    """

    def __init__(
        self,
        initializer: KeyValueTensorInitializer,
        default_value: Operand,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        op = "StaticHashTable"
        if not isinstance(initializer, KeyValueTensorInitializer):
            raise ArgumentError(
                f"{op}: `initializer` is {brief(initializer)}, but must be a "
                "tf.lookup.KeyValueTensorInitializer(keys, values)."
            )
        self.name = name or "hash_table"
        self.key_dtype: DType = initializer.key_dtype
        self.value_dtype: DType = initializer.value_dtype
        default = _known(default_value, self.value_dtype, op, "default_value")
        if default.ndim:
            raise ShapeError(
                f"{op}: `default_value` must be a scalar, but has shape {default.shape}."
            )
        self.default_value = wrap(default, self.value_dtype)

        keys, values = _distinct(initializer._keys.ravel(), initializer._values.ravel())
        self._pairs = keys, values
        if self.key_dtype is string:
            self._table = wrap_object(dict(zip(keys.tolist(), itertools.count())))
        else:  # an empty table gets one key, whose row holds the default
            self._table = wrap(keys if len(keys) else np.zeros(1, keys.dtype), self.key_dtype)
        self._values = wrap(np.concatenate([values, default[None]]), self.value_dtype)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, in the shape of `keys`, which may be a SparseTensor."""
        if isinstance(keys, SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        keys = as_tensor(keys, self.key_dtype, op="lookup", argument="keys")
        find = _FIND_STRINGS if self.key_dtype is string else _FIND_INTEGERS
        return find(keys, self._table, self._values)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    __iter__ = None  # or Python would iterate by looking up 0, 1, 2 and so on, for ever

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        return constant(len(self._pairs[0]), int64)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The keys, sorted, and their values."""
        return constant(self._pairs[0], self.key_dtype), constant(self._pairs[1], self.value_dtype)


def _distinct(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    unique, first, owner = np.unique(keys, return_index=True, return_inverse=True)
    clashes = (values[first[owner]] != values) & (first[owner] != np.arange(len(keys)))
    if clashes.any():
        at = clashes.argmax()
        raise FailedPreconditionError(
            f"StaticHashTable: the key {brief(keys.item(at))} has both the value "
            f"{brief(values.item(first[owner[at]]))} and {brief(values.item(at))}. Give it once."
        )
    return unique, values[first]
