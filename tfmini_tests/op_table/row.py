"""What a row holds, and where the rows are found."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

from tfmini_tests.op_table import rows


def array(value, dtype=None):
    """A NumPy array with TensorFlow's default dtypes: int32, float32, and bytes as objects."""
    if dtype is None:
        kind = np.asarray(value).dtype.kind
        dtype = {"i": "int32", "f": "float32", "S": "string", "O": "string"}.get(kind)
    return np.array(value, object if dtype == "string" else dtype)


class const:
    """A tensor whose value is known while tracing."""

    def __init__(self, value, dtype=None):
        self.value = value if isinstance(value, np.ndarray) and not dtype else array(value, dtype)


@dataclass(frozen=True)
class dtype:
    """A DType of whichever library runs the call."""

    name: str


def dtype_name(x):
    return "string" if x.dtype.kind == "O" else x.dtype.name


def _show(x):
    if isinstance(x, np.ndarray):
        shape = "" if x.size else f".reshape{x.shape}"
        return f"array({x.tolist()}, {dtype_name(x)!r}){shape}"
    if isinstance(x, const):
        return f"const({_show(x.value)})"
    if isinstance(x, list | tuple):
        return ("[{}]" if isinstance(x, list) else "({},)").format(", ".join(map(_show, x)))
    if isinstance(x, dict):
        return "{" + ", ".join(f"{key!r}: {_show(item)}" for key, item in x.items()) + "}"
    return repr(x)


class Call(NamedTuple):
    args: tuple
    kwargs: dict

    def map(self, convert):
        """This call with `convert` applied to every leaf."""

        def walk(x):
            if type(x) in (list, tuple):
                return type(x)(map(walk, x))
            if type(x) is slice:
                return slice(*map(walk, (x.start, x.stop, x.step)))
            return {key: walk(item) for key, item in x.items()} if type(x) is dict else convert(x)

        return Call(walk(self.args), walk(self.kwargs))

    @property
    def arrays(self):
        leaves = []
        self.map(leaves.append)
        return [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]

    def __repr__(self):
        keywords = [f"{name}={_show(value)}" for name, value in self.kwargs.items()]
        return f"call({', '.join([*map(_show, self.args), *keywords])})"


def call(*args, **kwargs):
    return Call(args, kwargs)


@dataclass(eq=False)
class Row:
    """One op.

    name: Its path after `tf.`; one row serves all aliases. Add "/word" for a second row of an op.
    draw: `draw(r)` gives a random call.
    samples: Fixed calls that succeed. The first should be typical: it is also compiled by XLA.
    bad: Fixed calls that fail.
    apply: `apply(tf, *args, **kwargs)` runs in the op's place: for an operator, or to make results
        comparable, as by taking the signs out of a factorisation.
    differs: The reason for each deliberate difference, and a test that recognises the Difference.
    tolerance: A factor on the rounding error that floats may show.
    random: Only dtypes and shapes are compared.
    draws: How many random calls a test makes. Give an op that compiles on every call few.
    """

    name: str
    draw: Callable[..., Call]
    _: KW_ONLY
    samples: Sequence[Call] = ()
    bad: Sequence[Call] = ()
    apply: Callable[..., Any] | None = None
    differs: dict[str, Callable[..., bool]] = field(default_factory=dict)
    tolerance: float = 1
    random: bool = False
    draws: int = 6

    def function(self, tf):
        return functools.reduce(getattr, self.name.partition("/")[0].split("."), tf)


def families():
    return [info.name for info in pkgutil.iter_modules(rows.__path__) if info.name[0] != "_"]


def rows_of(family):
    return importlib.import_module(f"{rows.__name__}.{family}").ROWS
