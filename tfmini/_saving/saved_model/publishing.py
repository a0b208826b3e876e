"""Putting a SavedModel's files in place, so that a killed save leaves the earlier model whole."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfmini._saving import bundle
from tfmini._saving.saved_model.files import ASSETS, GRAPH, VARIABLES

_OWN = (ASSETS, os.path.dirname(VARIABLES), "fingerprint.pb", GRAPH)  # the graph last


def _exchange(one: str, other: str) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform == "win32":
        return False
    system, (a, b) = ctypes.CDLL(None), map(os.fsencode, (one, other))
    if hasattr(system, "renameat2"):
        return system.renameat2(-100, a, -100, b, 2) == 0  # AT_FDCWD and RENAME_EXCHANGE
    return hasattr(system, "renamex_np") and system.renamex_np(a, b, 2) == 0  # RENAME_SWAP


def _stage(
    staging: str, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    for folder in _OWN[:2]:
        os.mkdir(os.path.join(staging, folder))
    for name, source in assets.items():
        shutil.copyfile(source, os.path.join(staging, ASSETS, name))
    bundle.write(os.path.join(staging, VARIABLES), arrays.items())
    Path(staging, GRAPH).write_bytes(graph)
    for path in filter(Path.is_file, Path(staging).rglob("*")):
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


def _swapped(staging: str, folder: str) -> bool:
    """Put `staging` in the place of `folder`, with all else that the user keeps there."""
    ignored = lambda parent, _: _OWN if parent == folder else ()  # noqa: E731
    try:
        shutil.copytree(folder, staging, True, ignored, os.link, dirs_exist_ok=True)
    except OSError:
        return False
    if not _exchange(staging, folder):
        os.rename(folder, aside := f"{staging}.earlier")
        os.rename(staging, folder)
        os.rename(aside, staging)
    return True


def publish(
    folder: str, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    folder = os.path.realpath(folder)
    os.makedirs(folder, exist_ok=True)
    parent, name = os.path.split(folder)
    movable = not (os.path.ismount(folder) or Path.cwd().is_relative_to(folder))
    swaps = movable and os.path.exists(os.path.join(folder, GRAPH)) and os.access(parent, os.W_OK)
    staging = tempfile.mkdtemp(prefix=f".{name}.partial-", dir=parent if swaps else folder)
    try:
        _stage(staging, graph, arrays, assets)
        if swaps and _swapped(staging, folder):
            return
        for each in reversed(_OWN):  # without its graph, the folder passes for no model
            if os.path.lexists(old := os.path.join(folder, each)):
                os.rename(old, os.path.join(staging, f"{each}.earlier"))
        for each in _OWN:
            if os.path.exists(new := os.path.join(staging, each)):
                os.rename(new, os.path.join(folder, each))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
