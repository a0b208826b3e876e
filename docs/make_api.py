"""Write docs/api.md from the code: `python docs/make_api.py`."""

import ast
import collections
import enum
import inspect
import re
import textwrap
from pathlib import Path

import tfmini as tf
from tfmini._core import dtypes
from tfmini._core.op import Op
from tfmini._graph.v1.operations import Inspectable

PAGE = Path(__file__).with_name("api.md")
GROUPS = {
    "any": dtypes.ANY,
    "number": dtypes.NUMBER,
    "integer": dtypes.INTEGER,
    "signed": dtypes.SIGNED,
    "float": dtypes.FLOAT,
    "complex": dtypes.COMPLEX,
}
# Classes whose other methods serve tfmini's own layers.
ONLY_METHODS = {
    "Graph": {*vars(Inspectable), "control_dependencies", "finalize"},
    "IndexedSlices": {"device", "dtype", "shape"},
}
# Namespaces whose names are Keras's, or TensorFlow's op types.
ELSEWHERE = {
    "tf.compat.v1.app.flags",
    "tf.compat.v1.flags",
    "tf.initializers",
    "tf.keras",
    "tf.losses",
    "tf.metrics",
    "tf.optimizers",
    "tf.raw_ops",
}
INTRODUCTION = """\
# API reference

Every public name of `tfmini`, imported as `tf`. `python docs/make_api.py` writes this page from the
code. `help()` on a name adds an example and any difference from TensorFlow.
`tf.keras`, `tf.losses`, `tf.metrics`, `tf.initializers` and `tf.optimizers` are
[Keras's](keras.md), and `dir(tf.raw_ops)` lists the op types.

Where a function hands its arguments straight to one op, their dtypes follow its description:
"""


def namespaces(module=tf, path="tf"):
    """Each public namespace with its members: `(path, {name: value})`."""
    names = vars(module).get("_own", dir(module))  # compat.v1 does not repeat the rest
    members = {name: getattr(module, name) for name in names if name[0] != "_"}
    yield path, {name: value for name, value in members.items() if not inspect.ismodule(value)}
    for name, value in members.items():
        if inspect.ismodule(value) and f"{path}.{name}" not in ELSEWHERE:
            yield from namespaces(value, f"{path}.{name}")


def spellings():
    """Each public function or class with all its paths, the shortest first."""
    paths = collections.defaultdict(list)
    for path, members in namespaces():
        for name, value in members.items():
            if callable(value):
                paths[value].append(f"{path}.{name}")
    for value, names in paths.items():
        own = getattr(value, "__name__", "")
        names.sort(key=lambda name: (name.count("."), not name.endswith(f".{own}"), name))
    return paths


def methods(cls):
    """The public methods and properties that tfmini defines for a class."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("tfmini")]
    found = {name: value for base in bases for name, value in vars(base).items()}
    kinds, shown = (property, classmethod, staticmethod), ONLY_METHODS.get(cls.__name__, found)
    return {
        name: getattr(cls, name)
        for name, value in sorted(found.items())
        if name[0] != "_"
        and name in shown
        and (inspect.isfunction(value) or isinstance(value, kinds))
    }


def _default(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    return getattr(value, "__name__", "...") if " at 0x" in repr(value) else repr(value)


class _Verbatim(str):
    __repr__ = str.__str__


def _signature(function):
    if isinstance(function, property | enum.EnumType) or function is tf.Tensor:
        return ""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a class that is written in C
        return ""
    bare = [
        p.replace(
            annotation=p.empty,
            default=p.empty if p.default is p.empty else _Verbatim(_default(p.default)),
        )
        for p in parameters
        if p.name != "self"
    ]
    return str(inspect.Signature(bare))


def _summary(value):
    paragraph = " ".join(inspect.cleandoc(value.__doc__ or "").split("\n\n")[0].split())
    first = "" if paragraph.startswith(">>>") else re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0]
    if isinstance(value, enum.EnumType):
        return f"{first} One of {', '.join(f'`{item.name}`' for item in value)}."
    return first


def _dtype_names(family):
    left, words = set(family.members) - {dtypes.variant}, []
    for word, group in GROUPS.items():
        if (members := set(group.members) - {dtypes.variant}) <= left:
            words.append(word)
            left -= members
    return ", ".join(words + [dtype.name for dtype in family.members if dtype in left])


def operand_families(function):
    """The Family of each parameter that a function's only `return` passes unchanged to an Op."""
    if not inspect.isfunction(function):
        return {}
    function = inspect.unwrap(function)
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))))
    returned = [node.value for node in nodes if isinstance(node, ast.Return)]
    if len(returned) != 1 or not isinstance(returned[0], ast.Call):
        return {}
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals
    op = scope.get(getattr(returned[0].func, "id", None))
    if not isinstance(op, Op):
        return {}
    rebound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    parameters = set(inspect.signature(function).parameters) - rebound
    passed = [getattr(argument, "id", None) for argument in returned[0].args]
    return {name: op.operand(i)[1] for i, name in enumerate(passed) if name in parameters}


def _operands(function):
    groups = collections.defaultdict(list)
    for name, family in operand_families(function).items():
        groups[_dtype_names(family)].append(f"`{name}`")
    return "; ".join(f"{', '.join(names)}: {words}" for words, names in groups.items())


def _line(name, value, aliases=()):
    operands = _operands(value)
    notes = [
        _summary(value),
        operands and f"Dtypes of {operands}.",
        aliases and f"Also {', '.join(f'`{alias}`' for alias in aliases)}.",
    ]
    return " ".join([f"- `{name}{_signature(value)}`", *filter(None, notes)])


def page():
    lines = [INTRODUCTION, "| Word | Dtypes |", "|---|---|"]
    lines += [f"| {word} | {family} |" for word, family in GROUPS.items()]
    paths = spellings()
    for path, members in namespaces():
        constants = [f"`{name}`" for name, value in members.items() if not callable(value)]
        section = [f"Constants: {', '.join(constants)}.", ""] if constants else []
        for name, value in members.items():
            if callable(value) and paths[value][0] == f"{path}.{name}":
                section.append(_line(name, value, paths[value][1:]))
                if inspect.isclass(value) and not issubclass(value, Exception):
                    section += [f"  {_line(*method)}" for method in methods(value).items()]
        if section:
            lines += ["", f"## {path}", "", "\n".join(section).rstrip()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
