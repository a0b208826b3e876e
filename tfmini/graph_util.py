"""Importing GraphDefs."""

import typing as _typing

from tfmini import _missing

if _typing.TYPE_CHECKING:
    from tfmini._saved_model.graph_defs import import_graph_def

__getattr__, __dir__ = _missing.namespace(__name__)
