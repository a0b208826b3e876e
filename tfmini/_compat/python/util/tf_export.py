"""The public name of a function, and back. Keras 2 writes these into its files."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeVar

import tfmini as tf

T = TypeVar("T")
_exported: dict[str, object] = {}  # by libraries
_names: dict[int, str] = {}
# Of a function's names, TensorFlow's choice is nearly always the first in this order.
_NAMESPACES = """__operators__ math nn linalg . image strings sparse ragged signal random io sets
    bitwise debugging dtypes quantization compat.v1 compat.v1.nn compat.v1.image"""
_EXCEPTIONS = ("einsum", "eye", "norm", "tensordot", "nn.softmax", "nn.log_softmax", "nn.softsign")


class tf_export:
    def __init__(self, *names: str, v1: Sequence[str] | None = None, **_: object) -> None:
        self._spellings = [*names, *(f"compat.v1.{name}" for name in v1 or ())]

    def __call__(self, symbol: T) -> T:
        _exported.update(dict.fromkeys(self._spellings, symbol))
        _names.update({id(symbol): name for name in self._spellings[:1]})
        return symbol

    def export_constant(self, module_name: str, name: str) -> None:
        """Only TensorFlow's build reads this."""


keras_export = tf_export


def get_symbol_from_name(name: str) -> object:
    if name in _exported or name.removeprefix("compat.v1.").startswith("keras."):
        return _exported.get(name, _exported.get(f"compat.v1.{name}"))
    parts = [part for part in name.split(".") if part]
    root: object = tf
    return functools.reduce(lambda home, part: getattr(home, part, None), parts, root)


def get_canonical_name_for_symbol(
    symbol: object, api_name: str = "tensorflow", add_prefix_to_v1_names: bool = False
) -> str | None:
    if (name := _names.get(id(symbol))) or api_name == "keras":
        return name if add_prefix_to_v1_names or not name else name.removeprefix("compat.v1.")
    for name in (name for name in _EXCEPTIONS if get_symbol_from_name(name) is symbol):
        return name
    own = getattr(symbol, "__name__", "")
    homes = [(each.strip("."), get_symbol_from_name(each)) for each in _NAMESPACES.split()]
    for path, home in homes:
        if getattr(home, own, None) is symbol:
            return f"{path}.{own}".lstrip(".")
    for path, home in homes:  # it may be exported under another name than its own
        for name in (name for name, value in vars(home).items() if value is symbol):
            return f"{path}.{name}".lstrip(".")
    return None
