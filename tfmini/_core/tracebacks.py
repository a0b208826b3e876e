"""Tracebacks that show the user's frames and not tfmini's."""

from __future__ import annotations

from types import TracebackType

from tfmini._core.errors import PACKAGE, InternalError, OpError

_filtering = True


def hide_own_frames(error: BaseException) -> None:
    """Take them out of the traceback of an error that is being handled, unless it is our fault."""
    frames, ours = [], False
    link = error.__traceback__
    while link is not None:
        ours = link.tb_frame.f_code.co_filename.startswith(PACKAGE)
        frames += [] if ours else [link]
        link = link.tb_next
    meant = isinstance(error, OpError | TypeError | ValueError) and type(error) is not InternalError
    if _filtering and (meant or not ours):
        for each in reversed(frames):
            link = TracebackType(link, each.tb_frame, each.tb_lasti, each.tb_lineno)
        error.__traceback__ = link


def enable_traceback_filtering() -> None:
    """Leave tfmini's frames out of the tracebacks of ops and functions, as is the default.

    >>> tf.debugging.enable_traceback_filtering()
    """
    global _filtering
    _filtering = True


def disable_traceback_filtering() -> None:
    """Show tfmini's own frames in tracebacks too.

    >>> tf.debugging.disable_traceback_filtering()
    >>> tf.debugging.enable_traceback_filtering()
    """
    global _filtering
    _filtering = False


def is_traceback_filtering_enabled() -> bool:
    """Whether tracebacks leave out tfmini's frames.

    >>> tf.debugging.is_traceback_filtering_enabled()
    True
    """
    return _filtering
