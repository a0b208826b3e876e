"""Importing GraphDefs."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from tfmini._saved_model.graph_defs import import_graph_def
