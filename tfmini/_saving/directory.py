"""A directory of checkpoints: atomic writes, the index of what is there, and finding a file."""

from __future__ import annotations

import dataclasses
import errno
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tfmini._core.errors import DataLossError, NotFoundError, OpError, UnimplementedError
from tfmini._io.files import accessing
from tfmini._saving import storage
from tfmini._saving.reader import Reader

_INDEX, _LOCK, _STAGING = "checkpoint.json", ".checkpoint.lock", ".checkpoint.partial"
_TENSORFLOWS_INDEX = "checkpoint"


@dataclasses.dataclass
class Index:
    """What checkpoint.json holds. Names have neither directory nor suffix, so it can be moved."""

    version: int = 1
    latest: str | None = None
    managed: dict[str, float] = dataclasses.field(default_factory=dict)  # when saved, oldest first
    expired: list[str] = dataclasses.field(default_factory=list)  # about to be deleted
    preserved: float | None = None  # when the last one that is kept for good was saved

    @classmethod
    def read(cls, directory: str, op: str, name: str = _INDEX) -> Index:
        path = os.path.join(directory, name)
        try:
            with open(path, "rb") as file:
                fields = json.load(file)
            if fields["version"] != 1:
                raise UnimplementedError(
                    f"{op}: {path} has version {fields['version']}. Upgrade tfmini-jax."
                )
            index = cls(**fields)
            index.managed = {name: float(time) for name, time in index.managed.items()}
            index.preserved = index.preserved and float(index.preserved)
            for listed in (index.latest or "", *index.managed, *index.expired):
                if os.path.basename(listed) != listed:
                    raise ValueError(f"{listed} is outside the directory")
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DataLossError(
                f"{op}: {path} is damaged ({error}). It only lists the checkpoints: delete it, "
                "and restore one by its prefix."
            ) from None
        return index

    def newest(self, directory: str, op: str) -> str | None:
        found = present(directory, [*self.managed, self.latest])
        if not found and os.path.isfile(os.path.join(directory, _TENSORFLOWS_INDEX)):
            raise _written_by_tensorflow(op, directory)  # None would start training afresh
        return found[-1] if found else None


def present(directory: str, names: Iterable[str | None]) -> list[str]:
    """The prefixes of those of `names` whose files exist."""
    prefixes = [os.path.join(directory, name) for name in names if name is not None]
    return [prefix for prefix in prefixes if os.path.exists(prefix + storage.SUFFIX)]


class Writer:
    """Puts files into a directory so that each appears whole or not at all."""

    def __init__(self, directory: str, staging: str) -> None:
        self.directory, self._staged = directory, os.path.join(staging, "file")

    def put(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        storage.write(self._staged, arrays)
        self._publish(name + storage.SUFFIX)

    def put_index(self, index: Index) -> None:
        """Record `index`, and only then delete the checkpoints that it gives up."""
        with open(self._staged, "w", encoding="utf-8") as file:
            json.dump(dataclasses.asdict(index), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        self._publish(_INDEX)
        if index.expired:
            for name in set(index.expired) - {index.latest, *index.managed}:
                with suppress(FileNotFoundError):
                    os.remove(os.path.join(self.directory, name + storage.SUFFIX))
            self.put_index(dataclasses.replace(index, expired=[]))

    def _publish(self, name: str) -> None:
        os.replace(self._staged, os.path.join(self.directory, name))
        with suppress(OSError):  # not every system can flush a directory
            descriptor = os.open(self.directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def writing(directory: str, *, exclusive: bool) -> Iterator[Writer]:
    """A Writer. `exclusive` ones take turns, and each clears away what a killed one left."""
    directory = directory or os.curdir
    os.makedirs(directory, exist_ok=True)
    with _turn(directory, exclusive) as alone:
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
def _turn(directory: str, wanted: bool) -> Iterator[bool]:
    """Hold the directory's lock, if the system has locks. It ends with the process that has it."""
    if not wanted or sys.platform == "win32":
        yield False
        return
    import fcntl

    with open(os.path.join(directory, _LOCK), "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            locked = True
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            locked = False
        try:
            yield locked
        finally:
            if locked:  # closing is not enough if another thread has forked meanwhile
                fcntl.flock(file, fcntl.LOCK_UN)


def _written_by_tensorflow(op: str, path: str) -> OpError:
    return UnimplementedError(
        f"{op}: {path} was written by TensorFlow, whose format tfmini does not read. To carry the "
        "values over, restore it in TensorFlow and run np.savez('values.npz', *[v.numpy() for v in "
        "model.variables]). Then, in tfmini: for v, array in zip(model.variables, "
        "np.load('values.npz').values(), strict=True): v.assign(array). Save to a new directory."
    )


def opened(prefix: str, op: str) -> Reader:
    """The checkpoint at `prefix`."""
    if os.path.isfile(prefix + storage.SUFFIX):
        return storage.File(prefix + storage.SUFFIX, op)
    if prefix.endswith(storage.SUFFIX) and os.path.isfile(prefix):
        return storage.File(prefix, op)
    stem = prefix.rpartition(".data-")[0] or prefix.removesuffix(".index")
    signs = (f"{stem}.index", os.path.join(prefix, "saved_model.pb"))
    if any(map(os.path.isfile, signs)):
        raise _written_by_tensorflow(op, prefix)
    directory = prefix if os.path.isdir(prefix) else os.path.dirname(prefix)
    newest = Index.read(directory, op).newest(directory, op)
    way_out = f"The latest in that directory is {newest}" if newest else "Pass what save returned"
    raise NotFoundError(
        f"{op}: there is no checkpoint at {prefix}, as {prefix}{storage.SUFFIX} does not exist. "
        f"{way_out}. For a directory, pass tf.train.latest_checkpoint(directory)."
    )


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a directory, or None.

    >>> _ = tf.train.Checkpoint(step=tf.Variable(7)).save("newest/run")
    >>> tf.train.latest_checkpoint("newest"), tf.train.latest_checkpoint("elsewhere")
    ('newest/run-1', None)
    """
    op = "latest_checkpoint"
    with accessing(checkpoint_dir, op) as directory:
        name = _INDEX if latest_filename in (None, _TENSORFLOWS_INDEX) else str(latest_filename)
        return Index.read(directory, op, name).newest(directory, op)


@contextmanager
def _inspecting(path: Any, op: str) -> Iterator[Reader]:
    with accessing(path, op) as prefix:
        if os.path.isdir(prefix) and not os.path.isfile(prefix + storage.SUFFIX):
            prefix = Index.read(prefix, op).newest(prefix, op) or prefix
        yield opened(prefix, op)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The keys and shapes in a checkpoint, or in the latest of a directory.

    >>> tf.train.list_variables(tf.train.Checkpoint(w=tf.Variable([1, 2])).write("listed"))
    [('_CHECKPOINTABLE_OBJECT_GRAPH', []), ('w/.ATTRIBUTES/VARIABLE_VALUE', [2])]
    """
    with _inspecting(ckpt_dir_or_file, "list_variables") as reader:
        return sorted((key, list(entry.shape)) for key, entry in reader.entries.items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The array under one of the keys that tf.train.list_variables gives.

    >>> prefix = tf.train.Checkpoint(w=tf.Variable([1, 2])).write("loaded")
    >>> tf.train.load_variable(prefix, "w/.ATTRIBUTES/VARIABLE_VALUE").tolist()
    [1, 2]
    """
    key = str(name).removesuffix(":0")
    with _inspecting(ckpt_dir_or_file, "load_variable") as reader:
        if key not in reader.entries:
            raise NotFoundError(
                f"load_variable: {ckpt_dir_or_file} has no key {key!r}. tf.train.list_variables "
                "gives those that it has."
            )
        return reader.array(key)[()]
