"""Saving, for Keras 2, which then describes the saved layers in a file of its own."""

from __future__ import annotations

from tfmini._compat.python.trackable.base import ByIdentity, paths_of
from tfmini._saved_model.saving import save, saved_nodes


class KerasModeKeys:
    TRAIN, TEST, PREDICT = "train", "test", "predict"


def save_and_return_nodes(
    obj: object, export_dir: str, signatures: object = None, options: object = None
) -> tuple[list[object], ByIdentity]:
    walk, saved = saved_nodes(obj, export_dir, signatures, options)
    return [walk.things[at] for at in saved], ByIdentity(zip(map(id, walk.things), paths_of(walk)))
