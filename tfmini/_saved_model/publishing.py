"""Putting a SavedModel's files among the user's, so that a killed save leaves a whole model.

A model is several files, and a rename changes one. So each file first becomes a link through
`staging/current`, which leads to the old files. One rename turns that to the new files, and these
then take their links' places. No file is ever written to, so nothing that shares one changes.
"""

from __future__ import annotations

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from tfmini._checkpoint import bundle
from tfmini._checkpoint.writer import flush, link_or_copy, locked
from tfmini._io.files import is_same_file
from tfmini._saved_model.files import ASSETS, GRAPH, STANDBY, VARIABLES

_STAGING = ".saved_model.partial-"
_OUTDATED = ("fingerprint.pb", f"{VARIABLES}.data-?????-of-?????")  # by any new model


def _files(root: Path) -> set[Path]:
    return {path.relative_to(root) for path in root.rglob("*") if not path.is_dir()}


def _write(
    root: Path, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    (root / VARIABLES).parent.mkdir(parents=True)
    (root / ASSETS).mkdir()
    for name, source in assets.items():
        shutil.copyfile(source, root / ASSETS / name)
    bundle.write(str(root / VARIABLES), arrays.items())
    (root / GRAPH).write_bytes(graph)
    for written in _files(root):
        flush(root / written, os.O_RDWR)


def _duplicate(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(os.path.realpath(source))
    else:
        link_or_copy(source, target)
    return target


def _point(link: Path, target: str | Path, staging: Path) -> None:
    (staging / "link").symlink_to(target)
    os.replace(staging / "link", link)


def _make_own(part: Path, staging: Path) -> None:
    """A link to a folder elsewhere, which other models may share, gets one of links beside it."""
    shared = Path(os.path.realpath(part))
    if shared.parent == part.parent:
        shared.mkdir(exist_ok=True)
        return
    (own := part.with_name(f"{part.name}-{secrets.token_hex(4)}")).mkdir()
    for path in shared.glob("*"):
        (own / path.name).symlink_to(path)
    _point(part, own.name, staging)


def _route(staging: Path, name: Path) -> Path:
    return Path(*[os.pardir] * len(name.parent.parts), staging.name, "current", name)


def _has_links(staging: Path) -> bool:
    if sys.platform == "win32":  # which cannot replace a link to a folder in one step
        return False
    with suppress(OSError):
        (staging / "current").symlink_to("old")
    return (staging / "current").is_symlink()


def _switch(staging: Path, names: Iterable[Path]) -> None:
    for name in names:
        if os.path.lexists(path := staging.parent / name):
            _duplicate(path, staging / "old" / name)
        _point(path, _route(staging, name), staging)
    _point(staging / "current", "new", staging)


def _settle(staging: Path) -> None:
    """Put the current files, old or new, in their links' places, and clear the rest away."""
    for name in _files(staging / "old") | _files(staging / "new"):
        link, file = staging.parent / name, staging / "current" / name
        if link.is_symlink() and link.readlink() == _route(staging, name):
            if os.path.lexists(file) and file.parent.resolve().is_relative_to(staging):
                os.replace(file, link)
            else:
                link.unlink()
    shutil.rmtree(staging, ignore_errors=True)


def _one_by_one(staging: Path, names: Iterable[Path]) -> None:
    """Without links. While the folder has no graph, `load` takes the whole model in STANDBY."""
    folder = staging.parent
    (folder / GRAPH).unlink(missing_ok=True)
    for name in sorted(names, key=lambda name: name == Path(GRAPH)):
        if (new := folder / STANDBY / name).exists():
            os.replace(_duplicate(new, staging / "moving" / name), folder / name)
            (staging / "moving" / name).unlink(missing_ok=True)  # stays if both were one file
        else:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / STANDBY)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Saves take turns where a folder can be locked, and each settles what killed ones left."""
    with ExitStack() as stack:
        with suppress(OSError):  # not every system opens a folder, or locks one
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            if stack.enter_context(locked(descriptor)):
                for earlier in folder.glob(f"{_STAGING}*"):
                    _settle(earlier)
        (staging := folder / f"{_STAGING}{secrets.token_hex(4)}").mkdir()
        stack.callback(_settle, staging)
        yield staging


def publish(
    export_dir: str, graph: bytes, arrays: Mapping[str, np.ndarray], assets: Mapping[str, str]
) -> None:
    """Replace the graph, the variables and `assets`, which has the source for each name."""
    folder = Path(os.path.realpath(export_dir))
    folder.mkdir(parents=True, exist_ok=True)
    with _staging(folder) as staging:
        _write(staging / "new", graph, arrays, assets)
        if (standby := folder / STANDBY).exists() and not (folder / GRAPH).exists():
            _one_by_one(staging, _files(standby))
        shutil.rmtree(standby, ignore_errors=True)

        names = _files(staging / "new")
        names |= {path.relative_to(folder) for each in _OUTDATED for path in folder.glob(each)}
        names -= {Path(ASSETS, n) for n in assets if is_same_file(assets[n], folder / ASSETS / n)}
        if not os.path.lexists(folder / ASSETS):
            (folder / ASSETS).mkdir()
        for part in {name.parent for name in names} - {Path()}:
            _make_own(folder / part, staging)
        if _has_links(staging):
            _switch(staging, names)
        else:
            os.rename(staging / "new", standby)
            _one_by_one(staging, names)
