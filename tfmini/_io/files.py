"""Paths, the errors of the file system in TensorFlow's classes, and whole files as tensors."""

from __future__ import annotations

import errno
import functools
import glob as patterns
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini._core import errors, rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import STRING
from tfmini._core.errors import ArgumentError, ResourceExhaustedError, UnimplementedError, brief
from tfmini._core.limits import MEMORY
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Sizes, unknown
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9.]+://")
_ERRORS: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    errno.EINVAL: errors.InvalidArgumentError,
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), errors.PermissionDeniedError),
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY), errors.FailedPreconditionError),
    **dict.fromkeys((errno.ENOSPC, errno.EMFILE, errno.EFBIG), errors.ResourceExhaustedError),
}


def as_path(path: Any, op: str) -> str:
    """A local path from a str, bytes, a pathlib.Path or an eager string scalar."""
    try:
        text = os.fsdecode(path.numpy() if converts_to_tensor(path) else path)
    except errors.OperatorNotAllowedInGraphError:
        raise
    except TypeError:
        raise ArgumentError(
            f"{op}: {brief(path)} is no path. Pass one str, bytes or pathlib.Path."
        ) from None
    if "\0" in text:
        raise ArgumentError(f"{op}: {brief(text)} is no path, since it holds a NUL character.")
    text = text.removeprefix("file://")
    if _SCHEME.match(text):
        raise UnimplementedError(
            f"{op}: {text} is not a local path, and tfmini reads no other file system. Copy the "
            "file to a local disk, or mount its bucket."
        )
    return text


def file_error(error: OSError, op: str, path: str) -> errors.OpError:
    """The error that TensorFlow raises where Python raises `error`."""
    kind = _ERRORS.get(error.errno, errors.UnknownError)
    missing = kind is errors.NotFoundError and not os.path.isabs(path)
    way_out = f" A relative path starts at {os.getcwd()}." if missing else ""
    return kind(f"{op}: {error.filename or path}: {error.strerror or error}.{way_out}")


@contextmanager
def accessing(path: object, op: str) -> Iterator[str]:
    """Gives the local path, and turns an OSError in the block into TensorFlow's error."""
    local = as_path(path, op)
    try:
        yield local
    except OSError as error:
        raise file_error(error, op, local) from None


def is_same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def glob(pattern: object) -> list[str]:
    """The paths that match a pattern, or any of a list of patterns. Each one's are sorted.

    >>> tf.io.write_file("shards/part-0", "")
    >>> tf.io.gfile.glob("shards/part-*")
    ['shards/part-0']
    """
    pattern = pattern.numpy() if converts_to_tensor(pattern) else pattern
    if isinstance(pattern, list | tuple | np.ndarray):
        return [path for each in pattern for path in glob(each)]
    # TensorFlow's patterns are POSIX's: a backslash escapes, and ^ negates a set as ! does.
    local = re.sub(r"\\(.)|\[\^", _as_python_pattern, as_path(pattern, "glob"))
    return sorted(patterns.glob(local, include_hidden=True))


def _as_python_pattern(match: re.Match[str]) -> str:
    if match[1] is None:
        return "[!"
    return match[0] if os.sep == "\\" else patterns.escape(match[1])


def path_operand(filename: Any) -> Operand:
    return os.fsencode(filename) if isinstance(filename, str | os.PathLike) else filename


def _read_rule(filename: Value) -> Sizes:
    return rules.with_rank(filename.shape, 0, "filename")


def _read_kernel(xp: Namespace, filename: Array) -> bytes:
    with accessing(filename.item(), "read_file") as path, open(path, "rb", 0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MEMORY:
            raise ResourceExhaustedError(
                f"read_file: {path} holds {size:,} bytes, which is more than this machine's "
                "memory. Read it in parts, with tf.io.gfile.GFile or a dataset."
            )
        return file.read()


def _write_rule(filename: Value, contents: Value) -> list[Value]:
    rules.with_rank(filename.shape, 0, "filename")
    rules.with_rank(contents.shape, 0, "contents")
    return []


def _write_kernel(xp: Namespace, filename: Array, contents: Array) -> list[Array]:
    with accessing(filename.item(), "write_file") as path:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "wb") as file:
            file.write(contents.item())
    return []


def matches(xp: Namespace, pattern: Array) -> Array:
    return np.array(sorted(map(os.fsencode, glob(pattern.ravel()))), object)


_effect = functools.partial(Op, effect=True)
_READ = _effect("read_file", {"filename": STRING}, _read_rule, _read_kernel, observes=True)
_WRITE = _effect("write_file", {"filename": STRING, "contents": STRING}, _write_rule, _write_kernel)
_MATCHING = _effect("matching_files", {"pattern": STRING}, lambda _: (unknown(),), matches)


@dispatchable
def read_file(filename: Operand, name: str | None = None) -> Tensor:
    """All the bytes of a file, as a string scalar.

    >>> tf.io.write_file("note.txt", "hello")
    >>> tf.io.read_file("note.txt").numpy()
    b'hello'
    """
    return _READ(path_operand(filename))


@dispatchable
def write_file(filename: Operand, contents: Operand, name: str | None = None) -> None:
    """Replace a file's bytes by a string scalar, making its folder if need be.

    >>> tf.io.write_file("notes/first.txt", "hello")
    >>> tf.io.gfile.exists("notes/first.txt")
    True
    """
    _WRITE(path_operand(filename), contents)


@dispatchable
def matching_files(pattern: Operand, name: str | None = None) -> Tensor:
    """The paths that match a glob pattern, or any of several, sorted.

    >>> tf.io.write_file("found/a.txt", "")
    >>> tf.io.matching_files("found/*.txt").numpy().tolist()
    [b'found/a.txt']
    """
    return _MATCHING(path_operand(pattern))
