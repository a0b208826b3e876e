"""Changing a directory of checkpoints, so that it is whole wherever the writer is killed."""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from tfmini._checkpoint import bundle, version_1
from tfmini._checkpoint.bundle import INDEX, shard_path
from tfmini._checkpoint.directory import LISTING, Listing

_LOCK, _STAGING = ".checkpoint.lock", ".checkpoint.partial"


class Writer:
    """Makes each file in a staging folder, flushes it, and renames it into place."""

    def __init__(self, directory: str, staging: str) -> None:
        self.directory, self._staged = directory, os.path.join(staging, "file")

    def put(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        prefix, data = os.path.join(self.directory, name), shard_path(self._staged, 0, 1)
        index, replaces = prefix + INDEX, os.path.exists(prefix + INDEX)
        if replaces and not bundle.shards(prefix) and bundle.is_by_tfmini(prefix) is None:
            raise FileExistsError(
                errno.EEXIST, "it is no checkpoint, and would be lost. Choose another prefix", index
            )
        rows = bundle.write(self._staged, arrays.items())
        if replaces:
            # Two files cannot be replaced at once. But the index's count of shards is part of the
            # data's name, so the new data can wait under another while the old is replaced.
            free = (n for n in itertools.count(2) if not os.path.lexists(shard_path(prefix, 0, n)))
            link_or_copy(data, self._staged)
            self._publish(self._staged, shard_path(prefix, 0, count := next(free)))
            self._put_bytes(bundle.index(rows, count), index)
        self._publish(data, shard_path(prefix, 0, 1))
        self._publish(self._staged + INDEX, index)
        _removed(*{*bundle.shards(prefix)} - {shard_path(prefix, 0, 1)}, *_of_version_1(prefix))

    def put_listing(self, listing: Listing) -> None:
        text = text_format.MessageToBytes(listing.state(), as_utf8=False)
        self._put_bytes(text, os.path.join(self.directory, LISTING))
        _removed(os.path.join(self.directory, version_1.LISTING))  # whose names it has taken over

    def delete(self, name: str) -> bool:
        """Delete what tfmini wrote under `name` in this directory. False if some of it is left."""
        if os.path.basename(name) != name:
            return True
        prefix = os.path.join(self.directory, name)
        own = [*bundle.shards(prefix), prefix + INDEX] if bundle.is_by_tfmini(prefix) else []
        return _removed(*_of_version_1(prefix), *own)

    def _put_bytes(self, data: bytes, path: str) -> None:
        Path(self._staged).write_bytes(data)
        self._publish(self._staged, path)

    def _publish(self, staged: str, path: str) -> None:
        flush(staged, os.O_RDWR)
        os.replace(staged, path)
        with suppress(OSError):  # not every system can flush a directory
            flush(self.directory, os.O_RDONLY)


def _of_version_1(prefix: str) -> list[str]:
    return list(filter(version_1.is_checkpoint, [prefix + version_1.SUFFIX]))


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def flush(path: str | Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _removed(*paths: str) -> bool:
    """Remove files in order, up to one that is refused, as an open one is on Windows."""
    with suppress(PermissionError):
        for path in filter(os.path.lexists, paths):
            os.remove(path)
        return True
    return False


@contextmanager
def writing(directory: str) -> Iterator[Writer]:
    """A Writer. They take turns, and each clears away what a killed one left."""
    directory = directory or os.curdir
    os.makedirs(directory, exist_ok=True)
    with _turn(os.path.join(directory, _LOCK)) as alone:
        if alone:
            staging = os.path.join(directory, _STAGING)
            shutil.rmtree(staging, ignore_errors=True)
            os.makedirs(staging, exist_ok=True)
        else:
            staging = tempfile.mkdtemp(prefix=f"{_STAGING}-", dir=directory)
        try:
            yield Writer(directory, staging)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _turn(path: str) -> Iterator[bool]:
    """Lock a file that lasts for the turn. Whoever waited on a removed one starts again."""
    while True:
        with open(path, "ab") as file, locked(file.fileno()) as alone:
            try:
                if alone and not os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield alone
            finally:
                with suppress(OSError):
                    os.remove(path)
            return


@contextmanager
def locked(descriptor: int) -> Iterator[bool]:
    """Hold a file's lock, if the system has locks. It ends with the process that has it."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        held = True
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        held = False
    try:
        yield held
    finally:
        if held:  # closing is not enough if another thread has forked meanwhile
            fcntl.flock(descriptor, fcntl.LOCK_UN)
