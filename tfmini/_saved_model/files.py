"""What surrounds a SavedModel's graph: its folder, its assets, and the options for both ways."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfmini._checkpoint.bundle import plain
from tfmini._checkpoint.reader import Reader
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DTypeLike
from tfmini._core.errors import (
    DataLossError,
    PermissionDeniedError,
    UnimplementedError,
    must_be,
)
from tfmini._core.tensor import Tensor
from tfmini._core.trackable import Trackable
from tfmini._io.files import as_path, is_same_file

GRAPH, ASSETS, VARIABLES = "saved_model.pb", "assets", os.path.join("variables", "variables")
STANDBY = ".saved_model.next"  # holds the model while a save without links moves it in


def located(folder: str) -> str:
    """The folder that holds the files of the model that was saved to `folder`."""
    standby = os.path.join(folder, STANDBY)
    waits = os.path.isdir(standby) and not os.path.exists(os.path.join(folder, GRAPH))
    return standby if waits else folder


def variables_in(folder: str, op: str) -> Reader:
    if not os.path.exists(f"{(prefix := os.path.join(folder, VARIABLES))}.index"):
        raise DataLossError(f"{op}: {prefix}.index is missing. Copy the whole folder.")
    return Reader(prefix, op)


def own_asset(folder: str, path: str, op: str) -> str:
    """`path`, which the model has named, if its assets list it. The entry may be a link."""
    assets, named = Path(folder, ASSETS), Path(path)
    home, parent = (Path(os.path.realpath(each)) for each in (assets, named.parent))
    if os.pardir in named.parts or not parent.is_relative_to(home):
        raise PermissionDeniedError(
            f"{op}: {path} leads out of {assets}, and a model may name no file but its assets."
        )
    return plain(path, op)


def asset_names(folder: str, sources: Iterable[str]) -> dict[str, str]:
    """A name in the folder's assets for each source. No copy takes the place of another source."""
    names = dict.fromkeys(sources, "")

    def is_free(name: str, source: str) -> bool:
        place = os.path.join(folder, ASSETS, name)
        holders = [each for each in names if is_same_file(each, place)]
        taken = name.casefold() in map(str.casefold, names.values())  # as some systems compare
        return not taken and (source in holders or not holders)

    for source in names:
        stem = os.path.basename(source)
        options = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        names[source] = next(name for name in options if is_free(name, source))
    return names


def contains_saved_model(export_dir: object) -> bool:
    """Whether a folder holds a SavedModel's graph.

    >>> tf.saved_model.contains_saved_model(".")
    False
    """
    path = os.path.join(located(as_path(export_dir, "contains_saved_model")), GRAPH)
    return os.path.isfile(path) or os.path.isfile(f"{path}txt")


class Asset(Trackable):
    """A file that is saved with the object that holds it. After loading, the path is the copy's.

    >>> tf.saved_model.Asset("/words.txt").asset_path.numpy()
    b'/words.txt'
    """

    def __init__(self, path: Any) -> None:
        self.asset_path = as_tensor(os.fsencode(os.path.abspath(as_path(path, "Asset"))))

    def __tf_tensor__(self, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
        return self.asset_path

    def __fspath__(self) -> str:
        return os.fsdecode(self.asset_path.numpy())


class _Options:
    """The fields in `_LACKING` must keep their defaults."""

    _LACKING: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self._LACKING:
            if getattr(self, name):
                raise UnimplementedError(f"{type(self).__name__}: tfmini has no `{name}`.")

    @classmethod
    def _of(cls, options: object, op: str) -> Any:
        if not isinstance(options, cls | None):
            raise must_be(op, "options", options, f"a {cls.__name__}")
        return options or cls()


@dataclasses.dataclass
class SaveOptions(_Options):
    """How to save. Devices and namespaces are never written, so options for those change nothing.

    >>> tf.saved_model.SaveOptions(experimental_custom_gradients=False).function_aliases
    """

    namespace_whitelist: Any = None
    save_debug_info: bool = False
    function_aliases: Any = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    _LACKING = (
        *("save_debug_info", "experimental_debug_stripper", "experimental_image_format"),
        "experimental_sharding_callback",
    )


@dataclasses.dataclass
class LoadOptions(_Options):
    """How to load. `allow_file_ops`, which is tfmini's own, lets the model read and write any file.

    >>> tf.saved_model.LoadOptions().allow_file_ops
    False
    """

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False
    allow_file_ops: bool = False
    _LACKING = (
        *("allow_partial_checkpoint", "experimental_skip_checkpoint"),
        "experimental_load_function_aliases",
    )
