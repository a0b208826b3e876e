"""Counters of how a library is used. They are sent nowhere."""

from __future__ import annotations

import collections


class _Cell:
    _value = False

    def set(self, value: bool) -> None:
        self._value = value

    def value(self) -> bool:
        return self._value


class BoolGauge:
    def __init__(self, name: str, description: str, *labels: str) -> None:
        self._cells = collections.defaultdict[tuple[str, ...], _Cell](_Cell)

    def get_cell(self, *labels: str) -> _Cell:
        return self._cells[labels]
