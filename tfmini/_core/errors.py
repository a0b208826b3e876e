"""TensorFlow's error classes, the few that tfmini derives from them, and its warnings."""

from __future__ import annotations

import linecache
import logging
import os
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self


class OpError(Exception):
    """An op failed. Takes a message, or TensorFlow's `(node_def, op, message)`."""

    error_code = 2

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls.error_code = code

    def __init__(self, *args: Any) -> None:
        self.node_def, self.op = args[:2] if len(args) >= 3 else (None, None)
        super().__init__(*(args[2:3] if len(args) >= 3 else args))

    @property
    def message(self) -> str:
        return str(self)

    def _reworded(self, before: str = "", after: str = "") -> Self:
        self.args = (f"{before}{str(self).removesuffix(after)}{after}",)
        return self


class CancelledError(OpError, code=1):
    """The operation was cancelled."""


class UnknownError(OpError):
    """The operation failed for a reason that has no class of its own."""


class InvalidArgumentError(OpError, code=3):
    """An op was given a value that it cannot take."""


class DeadlineExceededError(OpError, code=4):
    """The operation did not finish in time."""


class NotFoundError(OpError, code=5):
    """A file or another named thing does not exist."""


class AlreadyExistsError(OpError, code=6):
    """The thing to be created exists already."""


class PermissionDeniedError(OpError, code=7):
    """The process may not do this."""


class ResourceExhaustedError(OpError, code=8):
    """There is not enough memory, or of some other resource."""


class FailedPreconditionError(OpError, code=9):
    """Something had to happen first."""


class AbortedError(OpError, code=10):
    """The operation was given up."""


class OutOfRangeError(OpError, code=11):
    """An iterator has no more elements."""


class UnimplementedError(OpError, code=12):
    """tfmini lacks this feature."""


class InternalError(OpError, code=13):
    """tfmini itself is at fault."""


class UnavailableError(OpError, code=14):
    """A peer or a service cannot be reached."""


class DataLossError(OpError, code=15):
    """A file is cut short or damaged."""


class UnauthenticatedError(OpError, code=16):
    """The caller has no valid credentials."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked for the value of a tensor that is being traced and has none yet."""


# For one mistake TensorFlow raises InvalidArgumentError eagerly, and ValueError or TypeError while
# tracing. These two classes derive from both sides, so either `except` clause works in any mode.


class ShapeError(InvalidArgumentError, ValueError):
    """Shapes, sizes or axes do not fit."""


class ArgumentError(InvalidArgumentError, TypeError, ValueError):
    """An argument has the wrong type or dtype, or cannot become a tensor."""


@contextmanager
def out_of_memory_as_error() -> Iterator[None]:
    """XLA's word for it, as TensorFlow's class."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise ResourceExhaustedError(f"{error} Work in smaller batches.") from None


class Source(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f'\n  File "{self.file}", line {self.line}\n    {self.text}'.rstrip()


PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


_not_the_users: tuple[str, ...] = (PACKAGE,)


def skip_in_sources(*folders: str) -> None:
    """Have `user_source` look past a library's wrappers of ops too."""
    global _not_the_users
    _not_the_users += folders


def user_source() -> Source | None:
    """The innermost line on the stack that is not tfmini's own."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_not_the_users):
        frame = frame.f_back
    return frame and Source(frame.f_code.co_filename, frame.f_lineno)


_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxlist, _brief.maxtuple = 3, 8, 8
_brief.maxstring = _brief.maxother = 100


def brief(value: object) -> str:
    """`repr`, cut to a length that suits a message."""
    return _brief.repr(value)


def must_be(op: str, argument: str, value: object, wanted: str) -> ArgumentError:
    """The error for an argument that is not what is `wanted`."""
    return ArgumentError(f"{op}: `{argument}` is {brief(value)}, but must be {wanted}.")


def get_logger() -> logging.Logger:
    """The logger of tfmini's warnings. It has TensorFlow's name, so that settings carry over.

    >>> tf.get_logger().name
    'tensorflow'
    """
    return logging.getLogger("tensorflow")


def warn(message: str) -> None:
    """Log a warning, unless this logger or absl's has been silenced."""
    if logging.getLogger("absl").isEnabledFor(logging.WARNING):
        get_logger().warning("%s", message)
