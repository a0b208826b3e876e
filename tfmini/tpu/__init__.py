"""TPUs."""

import typing as _typing

from tfmini import _missing

if _typing.TYPE_CHECKING:
    from tfmini.tpu import experimental

__getattr__, __dir__ = _missing.namespace(__name__)
