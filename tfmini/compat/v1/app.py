"""Running a script's `main`."""

import sys as _sys
import typing as _typing

from absl import app as _app

from tfmini.compat.v1 import flags as _flags


def run(main: _typing.Any = None, argv: list[str] | None = None) -> None:
    """Parse the flags that are defined, call `main` with the other arguments, and exit."""
    main = main or _sys.modules["__main__"].main
    _app.run(main, argv, flags_parser=lambda given: _flags.FLAGS(given, known_only=True))


flags = _flags
