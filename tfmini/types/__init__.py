"""Classes for isinstance and annotations."""

import typing as _typing

from tfmini import _missing

if _typing.TYPE_CHECKING:
    from tfmini.types import experimental

__getattr__, __dir__ = _missing.namespace(__name__)
