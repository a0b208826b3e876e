"""A directory of checkpoints: atomic writes, the index of what is there, and finding a file."""

from __future__ import annotations

import dataclasses
import errno
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from tfmini._core.errors import DataLossError, NotFoundError, UnimplementedError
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
                f"{op}: {path} is damaged ({error}). It only lists the checkpoints: restore "
                "one by its prefix, and save to another directory."
            ) from None
        return index

    def newest(self, directory: str, op: str) -> str | None:
        """The latest of ours, or else of TensorFlow's, from which ours go on."""
        found = present(directory, [*self.managed, self.latest]) or tensorflows(directory, op)
        return found[-1] if found else None


def _state(directory: str, op: str, name: str = _TENSORFLOWS_INDEX) -> Any:
    """TensorFlow's list of a directory, or None. Its paths are taken to lie in the directory."""
    from google.protobuf import text_format

    from tfmini._io.messages import message

    if not os.path.isfile(path := os.path.join(directory, name)):
        return None
    try:
        with open(path, encoding="utf-8-sig") as file:
            state = text_format.Parse(file.read(), message("CheckpointState")())
    except (ValueError, text_format.ParseError) as error:
        raise DataLossError(
            f"{op}: {path} is damaged ({error}). It only lists TensorFlow's checkpoints: restore "
            "one by its prefix, and save to another directory."
        ) from None
    for_here = [state.model_checkpoint_path, *state.all_model_checkpoint_paths]
    paths = [os.path.join(directory, re.split(r"[/\\]", each)[-1]) for each in for_here]
    state.model_checkpoint_path, state.all_model_checkpoint_paths[:] = paths[0], paths[1:]
    return state


def tensorflows(directory: str, op: str, name: str = _TENSORFLOWS_INDEX) -> list[str]:
    """The prefixes that TensorFlow has listed and that exist, the latest last."""
    if not os.path.isfile(os.path.join(directory, name)):
        return []
    state = _state(directory, op, name)
    latest, earlier = state.model_checkpoint_path, state.all_model_checkpoint_paths
    listed = [*(prefix for prefix in earlier if prefix != latest), latest]
    return [prefix for prefix in listed if os.path.isfile(f"{prefix}.index")]


def present(directory: str, names: Iterable[str | None]) -> list[str]:
    """The prefixes of those of `names` whose files exist."""
    prefixes = [os.path.join(directory, name) for name in names if name is not None]
    return [prefix for prefix in prefixes if os.path.exists(prefix + storage.SUFFIX)]


class Writer:
    """Puts files into a directory so that each appears whole or not at all."""

    def __init__(self, directory: str, staging: str) -> None:
        self.directory, self._staged = directory, os.path.join(staging, "file")

    def put(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        if storage.is_foreign(path := os.path.join(self.directory, name + storage.SUFFIX)):
            raise FileExistsError(
                errno.EEXIST, "it is no checkpoint, and would be lost. Choose another prefix", path
            )
        storage.write(self._staged, arrays)
        self._publish(name + storage.SUFFIX)

    def put_index(self, index: Index) -> None:
        """Record `index`, and only then delete the checkpoints that it gives up."""
        self._record(index)
        if index.expired:
            expired = set(index.expired) - {index.latest, *index.managed}
            waiting = [name for name in sorted(expired) if not self._removed(name)]
            self._record(dataclasses.replace(index, expired=waiting))

    def _record(self, index: Index) -> None:
        with open(self._staged, "w", encoding="utf-8") as file:
            json.dump(dataclasses.asdict(index), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        self._publish(_INDEX)

    def _removed(self, name: str) -> bool:
        """Windows refuses while any program has the file open. The next save tries again."""
        path = os.path.join(self.directory, name + storage.SUFFIX)
        with suppress(FileNotFoundError, PermissionError):
            os.remove(path)
        return not os.path.lexists(path)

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
    with ExitStack() as stack:
        alone = False
        if exclusive:
            lock = stack.enter_context(open(os.path.join(directory, _LOCK), "ab"))
            alone = stack.enter_context(locked(lock.fileno()))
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


def opened(prefix: str, op: str) -> Reader:
    """The checkpoint at `prefix`."""
    if os.path.isfile(prefix + storage.SUFFIX):
        return storage.File(prefix + storage.SUFFIX, op)
    if prefix.endswith(storage.SUFFIX) and os.path.isfile(prefix):
        return storage.File(prefix, op)
    stem = re.sub(r"\.(index|data-\d+-of-\d+)$", "", prefix)
    for each in (prefix, stem, os.path.join(prefix, "variables", "variables")):
        if os.path.isfile(f"{each}.index"):
            from tfmini._saving.bundle import Bundle

            return Bundle(each, op)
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
        if latest_filename in (None, _TENSORFLOWS_INDEX, _INDEX):
            return Index.read(directory, op).newest(directory, op)
        if str(latest_filename).endswith(".json"):
            return Index.read(directory, op, latest_filename).newest(directory, op)
        return next(reversed(tensorflows(directory, op, latest_filename)), None)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The `model_checkpoint_path` and `all_model_checkpoint_paths` of a directory, or None.

    >>> _ = tf.train.Checkpoint().save("stated/run")
    >>> tf.train.get_checkpoint_state("stated").model_checkpoint_path
    'stated/run-1'
    """
    from tfmini._io.messages import message

    op = "get_checkpoint_state"
    with accessing(checkpoint_dir, op) as directory:
        index = Index.read(directory, op)
        if index.latest is None or latest_filename not in (None, _TENSORFLOWS_INDEX):
            return _state(directory, op, latest_filename or _TENSORFLOWS_INDEX)
    names = [*(name for name in index.managed if name != index.latest), index.latest]
    return message("CheckpointState")(
        model_checkpoint_path=os.path.join(directory, index.latest),
        all_model_checkpoint_paths=[os.path.join(directory, name) for name in names],
        all_model_checkpoint_timestamps=index.managed.values(),
        last_preserved_timestamp=index.preserved,
    )


def _inspected(path: Any, op: str) -> Reader:
    with accessing(path, op) as prefix:
        if os.path.isdir(prefix) and not os.path.isfile(prefix + storage.SUFFIX):
            prefix = Index.read(prefix, op).newest(prefix, op) or prefix
        return opened(prefix, op)


def load_checkpoint(ckpt_dir_or_file: Any) -> Reader:
    """A reader of the tensors in a checkpoint, or in the latest of a directory.

    >>> reader = tf.train.load_checkpoint(tf.train.Checkpoint(w=tf.Variable(7)).write("read"))
    >>> int(reader.get_tensor("w/.ATTRIBUTES/VARIABLE_VALUE"))
    7
    """
    reader = _inspected(ckpt_dir_or_file, "load_checkpoint")
    reader.detach(reader.entries)
    return reader


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The keys and shapes in a checkpoint, or in the latest of a directory.

    >>> tf.train.list_variables(tf.train.Checkpoint(w=tf.Variable([1, 2])).write("listed"))
    [('_CHECKPOINTABLE_OBJECT_GRAPH', []), ('w/.ATTRIBUTES/VARIABLE_VALUE', [2])]
    """
    with _inspected(ckpt_dir_or_file, "list_variables") as reader:
        return sorted(reader.get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The array under one of the keys that tf.train.list_variables gives.

    >>> prefix = tf.train.Checkpoint(w=tf.Variable([1, 2])).write("loaded")
    >>> tf.train.load_variable(prefix, "w/.ATTRIBUTES/VARIABLE_VALUE").tolist()
    [1, 2]
    """
    with _inspected(ckpt_dir_or_file, "load_variable") as reader:
        return reader.get_tensor(str(name).removesuffix(":0"))
