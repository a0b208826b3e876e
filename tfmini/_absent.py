"""TensorFlow's names that tfmini lacks, and the way round each.

The table is _absent.json, which `python docs/make_absent.py` keeps. A name that exists wins.
"""

from __future__ import annotations

import json
import sys
from inspect import getattr_static
from pathlib import Path

TABLE = Path(__file__).with_suffix(".json")
_table = json.loads(TABLE.read_bytes())
_unmarked: dict[str, list[str]] = _table["classes"]  # each one's module, name and absent methods


def advice(path: str) -> str:
    """The way round a name such as tf.lite, or that there is none. Empty if it is not listed."""
    for spelling in (path, path.replace(".compat.v1.", ".", 1)):
        if spelling in _table["renamed"]:
            return f"Use {_table['renamed'][spelling]}."
        for group in _table["groups"]:
            if spelling in group["names"]:
                return group["advice"]
    return ""


class _Method:
    """Stands for a method that its class lacks. Unlike `__getattr__`, it slows no other look-up."""

    def __init__(self, owner: type, name: str, path: str) -> None:
        self.owner, self.name, self.path = owner, name, path

    def __get__(self, instance: object, cls: type) -> object:
        later = super(self.owner, cls if instance is None else instance)
        if hasattr(later, self.name):
            return getattr(later, self.name)
        raise AttributeError(f"tfmini has no {self.path}. {advice(self.path)}", name="")


def _present(self: object) -> list[str]:
    absent = (n for n in dir(type(self)) if isinstance(getattr_static(self, n, None), _Method))
    return sorted(set(object.__dir__(self)).difference(absent))


def mark_classes() -> None:
    """Give the classes that have loaded by now an error for each method that they lack."""
    for path, (module, name, *methods) in list(_unmarked.items()):
        if cls := getattr(sys.modules.get(module), "__dict__", {}).get(name):
            _unmarked.pop(path, None)
            # Decorators of test classes read every name that `dir` gives.
            for method in () if name == "TestCase" else methods:
                if not hasattr(cls, method):
                    setattr(cls, method, _Method(cls, method, f"{path}.{method}"))
            if cls.__dir__ is object.__dir__:
                cls.__dir__ = _present
