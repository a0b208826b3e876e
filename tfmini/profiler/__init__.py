"""Profiles for TensorBoard."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from tfmini.profiler import experimental
