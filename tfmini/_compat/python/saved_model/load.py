"""Loading into the layers that Keras 2 has made from their configs."""

from __future__ import annotations

from types import SimpleNamespace

from tfmini._saved_model import loading
from tfmini._saved_model.library import parsing
from tfmini._saved_model.loading import load, load_partial
from tfmini._saved_model.structures import decode as decode_proto

VersionedTypeRegistration = SimpleNamespace
registered_identifiers = frozenset


def register_revived_type(identifier: str, predicate: object, versions: object) -> None:
    """Keras 2 registers its optimizers. One loads as a plain object, which `compile` replaces."""


def parse_saved_model(export_dir: str) -> SimpleNamespace:
    with parsing(folder := loading._folder(export_dir)):
        return SimpleNamespace(meta_graphs=[loading._meta_graph(folder, None)])
