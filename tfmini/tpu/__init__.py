"""TPUs."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from tfmini.tpu import experimental
