"""Between text and bytes."""

from __future__ import annotations

import os
from typing import Any

from tfmini._core.errors import brief


def _checked(value: object, op: str) -> str | bytes:
    if not isinstance(value, str | bytes | bytearray):
        raise TypeError(
            f"{op}: got {brief(value)}, but needs str or bytes. Of a tensor, pass `.numpy()`."
        )
    return bytes(value) if isinstance(value, bytearray) else value


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    """Encode text, and leave bytes as they are.

    >>> tf.compat.as_bytes("a")
    b'a'
    """
    value = _checked(bytes_or_text, "as_bytes")
    return value.encode(encoding) if isinstance(value, str) else value


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Decode bytes, and leave text as it is.

    >>> tf.compat.as_text(b"a")
    'a'
    """
    value = _checked(bytes_or_text, "as_text")
    return value if isinstance(value, str) else value.decode(encoding)


as_str = as_text


def as_str_any(value: object, encoding: str = "utf-8") -> str:
    """Decode bytes, and give `str` of anything else.

    >>> tf.compat.as_str_any(1), tf.compat.as_str_any(b"a")
    ('1', 'a')
    """
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: object) -> Any:
    """A path object as text. Anything else stays as it is.

    >>> import pathlib
    >>> tf.compat.path_to_str(pathlib.Path("a"))
    'a'
    """
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path
