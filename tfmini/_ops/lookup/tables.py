"""Tables that never change, from strings or integers to any values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import rows
from tfmini._core.convert import as_tensor, wrap, wrap_object
from tfmini._core.dtypes import EACH, INTEGER, STRING, VARIANT, DType, as_dtype, int64, string
from tfmini._core.errors import ArgumentError, FailedPreconditionError, ShapeError, brief, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.packed import Packed
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.trackable import Trackable
from tfmini._core.values import Value
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import constant, get_static_value
from tfmini._ops.array.select import select
from tfmini._ops.lookup.places import Places
from tfmini._ops.strings.hashing import to_hash_bucket_fast
from tfmini._ops.strings.strings import as_string, on_values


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
        self._keys = known(keys, key_dtype, op, "keys")
        self._values = known(values, value_dtype, op, "values")
        self._key_dtype = check_key_dtype(as_dtype(self._keys.dtype), op)
        self._value_dtype = as_dtype(self._values.dtype)
        if self._keys.shape != self._values.shape:
            raise ShapeError(
                f"{op}: `keys` have shape {self._keys.shape} and `values` {self._values.shape}. "
                "Give one scalar value for each key."
            )

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    def initialize(self, table: StaticHashTable) -> None:
        """Fill a table that is being made."""
        table._fill(self._keys.ravel(), self._values.ravel(), "StaticHashTable: item {}".format)


def check_key_dtype(dtype: DType, op: str) -> DType:
    if dtype is not string and not dtype.is_integer:
        raise ArgumentError(f"{op}: the `keys` are {dtype.name}, but must be strings or integers.")
    return dtype


def known(value: Operand, dtype: Any, op: str, argument: str) -> np.ndarray:
    tensor = as_tensor(value, None if dtype is None else as_dtype(dtype), op=op, argument=argument)
    found = get_static_value(tensor)
    if found is None:
        raise ArgumentError(
            f"{op}: `{argument}` must be known while tracing, but is {tensor!r}. Make the table "
            "outside the traced function."
        )
    return np.asarray(found, tensor.dtype.numpy)


def _rule(keys: Value, table: Value, values: Value) -> Value:
    return Value(values.dtype, keys.shape)


def _find_strings(xp: Namespace, keys: Array, table: Array, values: Array) -> Array:
    return values[table.item().of_each(keys)].reshape(keys.shape)


def _find_packed(keys: Packed, table: Array, values: Array) -> Array:
    return values.take(table.item().of_packed(keys))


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
    runs_on="any",
    packed=_find_packed,
    rows=rows.first_only,
)
_FIND_INTEGERS = Op(
    "lookup",
    {"keys": INTEGER, "table": INTEGER, "values": EACH},
    _rule,
    _find_integers,
    id="lookup_integers",
    rows=rows.first_only,
)


class Table(Trackable):
    """What all tables share."""

    def __init__(self, key_dtype: DType, value_dtype: DType, name: str) -> None:
        self.key_dtype, self.value_dtype, self.name = key_dtype, value_dtype, name

    def _each(self, keys: Any, find: Callable[[Tensor], Tensor]) -> Any:
        return on_values(
            lambda x: find(as_tensor(x, self.key_dtype, op="lookup", argument="keys")), keys
        )

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    lookup: Callable[..., Any]
    __iter__ = None  # or Python would iterate by looking up 0, 1, 2 and so on, for ever


class StaticHashTable(Table):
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
            wanted = "a tf.lookup.KeyValueTensorInitializer(keys, values)"
            raise must_be(op, "initializer", initializer, wanted)
        keys, values = as_dtype(initializer.key_dtype), as_dtype(initializer.value_dtype)
        super().__init__(keys, values, name or "hash_table")
        default = known(default_value, self.value_dtype, op, "default_value")
        if default.ndim:
            raise ShapeError(
                f"{op}: `default_value` must be a scalar, but has shape {default.shape}."
            )
        self.default_value = wrap(default, self.value_dtype)
        self._fill(np.empty(0, self.key_dtype.numpy), np.empty(0, self.value_dtype.numpy), str)
        initializer.initialize(self)

    def _fill(self, keys: np.ndarray, values: np.ndarray, blame: Callable[[int], str]) -> None:
        places = Places.of(keys if self.key_dtype is string else keys[:0])
        if len(places) < len(keys):  # sorting strings is slow, and needed only if some repeat
            keys, values = _distinct(keys, values, blame)
            places = places and Places.of(keys)
        self._pairs = keys, values
        default = np.array([self.default_value.numpy()], values.dtype)
        if self.key_dtype is string:
            self._table = wrap_object(places)
        else:  # an empty table gets one key, whose row holds the default
            self._table = wrap(keys if len(keys) else np.zeros(1, keys.dtype), self.key_dtype)
        self._values = wrap(np.concatenate([values, default]), self.value_dtype)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, in the shape of `keys`, which may be ragged or sparse."""
        return self._each(keys, lambda x: self._find(x, self._values))

    def _find(self, keys: Tensor, values: Tensor) -> Tensor:
        find = _FIND_STRINGS if self.key_dtype is string else _FIND_INTEGERS
        return find(keys, self._table, values)

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        return constant(len(self._pairs[0]), int64)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The keys, sorted, and their values."""
        keys, values = self._pairs
        order = sorted(range(len(keys)), key=keys.tolist().__getitem__)
        return wrap(keys[order], self.key_dtype), wrap(values[order], self.value_dtype)


class StaticVocabularyTable(Table):
    """Maps each key to its id, and hashes any other to one of `num_oov_buckets` ids after those.

    >>> words = tf.lookup.KeyValueTensorInitializer(["cat", "dog"], [0, 1], value_dtype=tf.int64)
    >>> tf.lookup.StaticVocabularyTable(words, 1).lookup(["dog", "eel"]).numpy().tolist()
    [1, 2]
    """

    def __init__(
        self,
        initializer: KeyValueTensorInitializer | None,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        op = "StaticVocabularyTable"
        if num_oov_buckets < 1:
            raise ArgumentError(f"{op}: `num_oov_buckets` is {num_oov_buckets}, not 1 or more.")
        if initializer is None:
            initializer = KeyValueTensorInitializer([], [], lookup_key_dtype or string, int64)
        if getattr(initializer, "value_dtype", int64) is not int64:
            raise ArgumentError(f"{op}: the ids are {initializer.value_dtype.name}, not int64.")
        self._table, self._buckets = StaticHashTable(initializer, -1), num_oov_buckets
        key_dtype = check_key_dtype(as_dtype(lookup_key_dtype or initializer.key_dtype), op)
        if key_dtype.is_integer != initializer.key_dtype.is_integer:
            raise must_be(op, "lookup_key_dtype", key_dtype, f"like {initializer.key_dtype.name}")
        super().__init__(key_dtype, int64, name or "string_to_id")

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The id of each key, in the shape of `keys`, which may be ragged or sparse."""

        def find(x: Tensor) -> Tensor:
            ids = self._table.lookup(cast(x, self._table.key_dtype))
            buckets = to_hash_bucket_fast(x if x.dtype is string else as_string(x), self._buckets)
            return select(ids == -1, buckets + self._table.size(), ids)

        return self._each(keys, find)

    def size(self, name: str | None = None) -> Tensor:
        """The number of ids, buckets included."""
        return self._table.size() + self._buckets


def _distinct(
    keys: np.ndarray, values: np.ndarray, blame: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray]:
    unique, first, owner = np.unique(keys, return_index=True, return_inverse=True)
    clashes = (values[first[owner]] != values) & (first[owner] != np.arange(len(keys)))
    if clashes.any():
        at = int(clashes.argmax())
        raise FailedPreconditionError(
            f"{blame(at)}: the key {brief(keys.item(at))} has both the value "
            f"{brief(values.item(first[owner[at]]))} and {brief(values.item(at))}. Give it once."
        )
    return unique, values[first]
