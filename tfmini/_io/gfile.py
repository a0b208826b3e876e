"""TensorFlow's file API, on the local file system."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from stat import S_ISDIR
from typing import IO, Any, NamedTuple

from tfmini._core.errors import (
    AlreadyExistsError,
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    must_be,
)
from tfmini._core.tensor import converts_to_tensor
from tfmini._io.files import accessing, as_path, file_error, is_same_file

_MODES = ("r", "w", "a", "r+", "w+", "a+")


class GFile(AbstractContextManager["GFile"], Iterator[Any]):
    """A file that opens on first use. Text is UTF-8, and positions count bytes.

    >>> with tf.io.gfile.GFile("words.txt", "w") as file:
    ...     file.write("one\\ntwo\\n")
    >>> list(tf.io.gfile.GFile("words.txt"))
    ['one\\n', 'two\\n']

    In text mode a byte-order mark is dropped, and lines that end in CRLF end in LF.
    """

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._file: IO[bytes] | None = None
        if not isinstance(mode, str) or mode.replace("b", "", 1) not in _MODES:
            raise must_be("GFile", "mode", mode, f'one of {", ".join(_MODES)}, with "b" for bytes')
        self._path, self.name, self.mode = as_path(name, "GFile"), name, mode

    def _call(self, method: str, *arguments: object) -> Any:
        needed = "wa+" if method == "write" else "r+" if method.startswith("read") else "rwa"
        if not any(letter in self.mode for letter in needed):
            raise PermissionDeniedError(
                f"GFile: {self._path} has mode {self.mode!r}, which does not allow {method}."
            )
        try:
            if self._file is None:
                self._file = open(self._path, self.mode.replace("b", "") + "b")  # noqa: SIM115
                if "a" in self.mode and "+" in self.mode:  # it reads from the start
                    self._file.seek(0)
            return getattr(self._file, method)(*arguments)
        except OSError as error:
            raise file_error(error, "GFile", self._path) from None

    def _read(self, method: str, count: int | None) -> Any:
        if count is not None and count > 2**20:  # Python allocates all that is asked for
            count = min(count, max(self.size(), 2**20))
        data = self._call(method, count)
        if "b" in self.mode:
            return data
        marked = data.startswith(b"\xef\xbb\xbf") and self.tell() == len(data)
        text = data.decode("utf-8-sig" if marked else "utf-8")
        return text[:-2] + "\n" if method == "readline" and text.endswith("\r\n") else text

    def read(self, n: int = -1) -> Any:
        """The next `n` bytes, or all the rest."""
        return self._read("read", n)

    def readline(self, size: int = -1) -> Any:
        return self._read("readline", size)

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: object) -> None:
        """Write bytes, or a str as UTF-8, in either mode."""
        data = file_content.numpy() if converts_to_tensor(file_content) else file_content
        self._call("write", data.encode() if isinstance(data, str) else data)

    def seek(self, offset: int, whence: int = 0) -> None:
        self._call("seek", offset, whence)

    def tell(self) -> int:
        return self._call("tell")

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        self.flush()
        with accessing(self._path, "GFile") as path:
            return os.path.getsize(path)

    def flush(self) -> None:
        if self._file is not None and not self._file.closed:
            self._call("flush")

    def close(self) -> None:
        # A file that is to be written must exist afterwards, even if nothing was written.
        if self._file is not None or "r" not in self.mode:
            self._call("close")

    def __del__(self) -> None:
        if self._file is not None:
            self.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


def exists(path: object) -> bool:
    """Whether there is a file or a folder at `path`.

    >>> tf.io.gfile.exists("absent")
    False
    """
    return os.path.exists(as_path(path, "exists"))


def isdir(path: object) -> bool:
    """Whether there is a folder at `path`.

    >>> tf.io.gfile.isdir(".")
    True
    """
    return os.path.isdir(as_path(path, "isdir"))


def makedirs(path: object) -> None:
    """Make a folder and those above it, unless they exist.

    >>> tf.io.gfile.makedirs("runs/first")
    """
    with accessing(path, "makedirs") as local:
        try:
            os.makedirs(local or ".", exist_ok=True)
        except FileExistsError:
            os.listdir(local)  # says that it is not a folder


def mkdir(path: object) -> None:
    """Make a folder in one that exists, unless it is there already.

    >>> tf.io.gfile.mkdir("runs")
    """
    with accessing(path, "mkdir") as local:
        if not os.path.isdir(local or "."):
            os.mkdir(local)


def join(path: Any, *paths: Any) -> str:
    """Join the parts of a path, or of a URL.

    >>> tf.io.gfile.join("gs://bucket", "runs", "first")
    'gs://bucket/runs/first'
    """
    first, *rest = map(os.fsdecode, (path, *paths))
    return (posixpath if "://" in first[1:] else os.path).join(first, *rest)


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def stat(path: object) -> FileStatistics:
    """A file's `length`, `mtime_nsec` and `is_directory`.

    >>> tf.io.write_file("five", "hello")
    >>> tf.io.gfile.stat("five").length
    5
    """
    with accessing(path, "stat") as local:
        found = os.stat(local)
    return FileStatistics(found.st_size, found.st_mtime_ns, S_ISDIR(found.st_mode))


def walk(
    top: object, topdown: bool = True, onerror: Callable[[Exception], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top`, with the sorted names of its folders and files. Links are followed.

    >>> tf.io.write_file("tree/branch/leaf", "")
    >>> list(tf.io.gfile.walk("tree"))
    [('tree', ['branch'], []), ('tree/branch', [], ['leaf'])]
    """
    local = as_path(top, "walk")

    def report(error: OSError) -> None:
        if onerror:
            onerror(file_error(error, "walk", local))

    for found in os.walk(local, topdown, report, followlinks=True):
        found[1].sort()
        found[2].sort()
        yield found


def listdir(path: object) -> list[str]:
    """The names in a folder, sorted.

    >>> tf.io.gfile.makedirs("trials/first")
    >>> tf.io.gfile.listdir("trials")
    ['first']
    """
    with accessing(path, "listdir") as local:
        if os.path.isfile(local):
            raise NotFoundError(f"listdir: {local} is a file, and not a folder.")
        return sorted(os.listdir(local))


def remove(path: object) -> None:
    """Delete a file.

    >>> tf.io.write_file("scrap", "")
    >>> tf.io.gfile.remove("scrap")
    """
    with accessing(path, "remove") as local:
        os.remove(local)


def rmtree(path: object) -> None:
    """Delete a folder with all that it holds. Links are deleted, and never followed.

    >>> tf.io.gfile.makedirs("old/first")
    >>> tf.io.gfile.rmtree("old")
    """
    with accessing(path, "rmtree") as local:
        local = local.rstrip("/" + os.sep)  # with a slash after it, a link is followed
        (shutil.rmtree if os.path.isdir(local) and not os.path.islink(local) else os.remove)(local)


def _target(dst: object, overwrite: bool, op: str) -> str:
    if os.path.lexists(target := as_path(dst, op)) and not overwrite:
        raise AlreadyExistsError(f"{op}: {target} exists. Pass overwrite=True to replace it.")
    return target


def copy(src: object, dst: object, overwrite: bool = False) -> None:
    """Copy a file.

    >>> tf.io.write_file("original", "text")
    >>> tf.io.gfile.copy("original", "copy")
    """
    with accessing(src, "copy") as source:
        if not is_same_file(source, target := _target(dst, overwrite, "copy")):
            shutil.copyfile(source, target)


def rename(src: object, dst: object, overwrite: bool = False) -> None:
    """Move a file or a folder within one file system.

    >>> tf.io.write_file("draft", "text")
    >>> tf.io.gfile.rename("draft", "final")
    """
    target = _target(dst, overwrite, "rename")
    with accessing(src, "rename") as source:
        if os.path.islink(source) and not os.path.islink(target) and is_same_file(source, target):
            raise FailedPreconditionError(
                f"rename: {source} is a link to {target}, whose contents would be lost. Choose "
                "another `dst`."
            )
        os.replace(source, target)


def get_registered_schemes() -> list[str]:
    """The schemes that a path may have: only those of local files."""
    return ["", "file"]
