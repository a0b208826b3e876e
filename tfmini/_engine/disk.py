"""Executables on disk, so that a second process compiles nothing.

An entry is a digest of its key and its contents, and then the contents. Loading one runs code, so
the directory must be the user's alone. Whatever goes wrong here is a miss, and costs only time.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

MOST_BYTES = 2**29
_DIGEST = hashlib.sha256().digest_size
_PREFIX = "xla-"  # pruning removes no other file
_HAS_MODES = os.name == "posix"
_unpruned = MOST_BYTES  # bytes that this process has written since it last measured the directory


def _is_private(path: Path, status: os.stat_result) -> bool:
    """Whether it is known that only the user may write to a file or a folder."""
    import platformdirs

    if _HAS_MODES:
        return status.st_uid == os.getuid() and not status.st_mode & 0o022
    # Windows keeps its rights in lists that `stat` does not show. It gives each user one folder.
    return path.resolve().is_relative_to(platformdirs.user_cache_path().resolve())


def directory() -> Path | None:
    """Where executables are kept, unless that is turned off or others may write there."""
    import platformdirs

    chosen = os.environ.get("TFMINI_CACHE")
    if chosen and chosen.lower() in ("off", "0", "false"):
        return None
    try:
        path = Path(chosen or platformdirs.user_cache_path("tfmini"), "executables")
        path.mkdir(0o700, parents=True, exist_ok=True)
        return path if _is_private(path, path.stat()) else None
    except (OSError, RuntimeError):  # the second, for a user without a home
        return None


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(folder: Path, key: str) -> bytes | None:
    path = folder / (_PREFIX + key)
    try:
        status = path.lstat()
        if not (stat.S_ISREG(status.st_mode) and _is_private(path, status)):
            return None
        with path.open("rb") as file:  # the owner of a folder above may have swapped it by now
            is_same = os.path.samestat(status, os.fstat(file.fileno()))
            entry = file.read() if is_same and status.st_size <= MOST_BYTES else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return entry[_DIGEST:] if entry[:_DIGEST] == _digest(key, entry[_DIGEST:]) else None


def write(folder: Path, key: str, contents: bytes) -> None:
    global _unpruned
    if len(contents) > MOST_BYTES // 8:
        return
    with contextlib.suppress(OSError):
        descriptor, partial = tempfile.mkstemp(".partial", _PREFIX, folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(key, contents) + contents)
            os.replace(partial, folder / (_PREFIX + key))
        finally:
            Path(partial).unlink(missing_ok=True)
        _unpruned += len(contents)
        if _unpruned >= MOST_BYTES // 8:
            _unpruned = 0
            _prune(folder)


def _prune(folder: Path) -> None:
    """Remove what was used longest ago, until there is room for what comes before the next look."""
    entries = []
    for path in folder.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # another process has removed it
            status = path.lstat()
            entries.append((status.st_mtime, status.st_size, path))
    room = MOST_BYTES * 3 // 4
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            with contextlib.suppress(OSError):
                path.unlink()
