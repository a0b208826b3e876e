"""What TensorFlow declares of each op type: its inputs, its outputs and its attributes.

A SavedModel leaves out attributes that have their default, and names tensors by their output. The
facts are in signatures.json, which `python -m tfmini_tests.interchange.signatures` writes.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
RESOURCE, VARIANT = 20, 21  # dtypes go by their numbers here, as tfmini has no resource dtype


class Argument(NamedTuple):
    name: str
    type: str | int  # the attribute that holds its dtype or its dtypes, or else the dtype
    length: str = ""  # for a list of one dtype, the attribute that holds its length


class Signature(NamedTuple):
    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    kinds: dict[str, str]  # of each attribute, such as "list(int)"
    defaults: dict[str, Any]
    dtypes: dict[str, list[int]]  # for an attribute, those that have a kernel on the CPU
    stateful: bool

    def is_list(self, argument: Argument) -> bool:
        return bool(argument.length) or self.kinds.get(str(argument.type)) == "list(type)"

    def types(self, argument: Argument, attrs: Mapping[str, Any]) -> list[int]:
        """The dtype of each tensor of an argument."""
        found = attrs[argument.type] if isinstance(argument.type, str) else argument.type
        if isinstance(found, list | tuple):
            return list(found)
        return [found] * (attrs[argument.length] if argument.length else 1)

    def grouped(
        self, arguments: Sequence[Argument], flat: Sequence[T], attrs: Mapping[str, object]
    ) -> list[Any]:
        """One item or one list for each argument."""
        groups: list[Any] = []
        at = 0
        for argument in arguments:
            end = at + len(self.types(argument, attrs))
            groups.append(list(flat[at:end]) if self.is_list(argument) else flat[at])
            at = end
        if at != len(flat):
            raise ValueError(f"{self.name} has {len(flat)} tensors where it declares {at}")
        return groups

    def implied(self, types: Sequence[int | Sequence[int]]) -> dict[str, Any]:
        """The attributes that follow from the dtypes of the inputs."""
        attrs: dict[str, Any] = {}
        for (_, kind, count), found in zip(self.inputs, types, strict=True):
            if count and not isinstance(found, int):
                attrs[count] = len(found)
                found = found[0] if found else VARIANT
            if isinstance(kind, str):
                attrs.setdefault(kind, found)
        return attrs


@functools.cache
def _rows() -> dict[str, Any]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def _arguments(text: str) -> list[Argument]:
    parts = [each.split(":") for each in text.split()]
    return [Argument(p[0], int(p[1]) if p[1].isdigit() else p[1], *p[2:]) for p in parts]


@functools.cache
def signature(name: str) -> Signature:
    row = _rows()[name]
    attrs = row.get("attrs", {})
    return Signature(
        name,
        _arguments(row["in"]),
        _arguments(row["out"]),
        {key: attr[0] for key, attr in attrs.items()},
        {key: attr[1] for key, attr in attrs.items() if len(attr) > 1},
        {key: [*map(int, text.split())] for key, text in row.get("cpu", {}).items()},
        row.get("stateful", False),
    )
