"""absl.flags, with flags that parse the command line when one is first read."""

import sys as _sys
import typing as _typing

from absl import flags as _flags


class _Flags:
    def __getattr__(self, name: str) -> _typing.Any:
        if name in _flags.FLAGS and not _flags.FLAGS.is_parsed():
            _flags.FLAGS(_sys.argv, known_only=True)
        return getattr(_flags.FLAGS, name)


for _name in ("setattr", "delattr", "call", "getitem", "contains", "iter", "len", "dir", "str"):
    setattr(_Flags, f"__{_name}__", staticmethod(getattr(_flags.FLAGS, f"__{_name}__")))
FLAGS: _typing.Any = _Flags()


def __getattr__(name: str) -> _typing.Any:
    return getattr(_flags, name)
