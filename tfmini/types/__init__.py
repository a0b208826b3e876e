"""Classes for isinstance and annotations."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from tfmini.types import experimental
