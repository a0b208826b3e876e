"""Bring tfmini/_absent.json and docs/absent.md up to date: `python docs/make_absent.py`.

Names that exist now leave the table. With TensorFlow installed, every absent name is filed anew, in
the first group whose `match` finds it. Edit topics, advice and `match` in the table.
"""

import collections
import enum
import functools
import importlib.util
import inspect
import json
import re
import warnings
from pathlib import Path

import tfmini as tf
from tfmini._absent import TABLE

PAGE = Path(__file__).with_name("absent.md")
# Keras's names, and namespaces that repeat others.
_ELSEWHERE = re.compile(
    r"tf\.(keras|losses|metrics|optimizers|initializers|compat\.v2|compat\.v1\.(keras|compat\.v.))$"
)
_OP_TYPES = [
    f"tf.raw_ops.{name}"
    for name in ("*", "Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch")
]
MISSING = object()
INTRODUCTION = """\
# What is absent

These are the public names of TensorFlow 2.22 that tfmini lacks. Each raises an `AttributeError`
with the advice below, and `python -m tfmini check` finds them in a script without running it.
A namespace stands for all that it holds, and a name for its twin in `tf.compat.v1`.
`python docs/make_absent.py` writes this page.
"""


def find(path):
    try:
        return functools.reduce(getattr, path.split(".")[1:], tf)
    except AttributeError:
        return MISSING


def _walk(module, path="tf"):
    """TensorFlow's public names and their values, but for those in a namespace that is absent."""
    for name in {*dir(module), *vars(module)}:
        inner = f"{path}.{name}"
        if name[0] != "_" and not _ELSEWHERE.match(inner):
            value = getattr(module, name, None)
            yield inner, value
            is_api = (
                inspect.ismodule(value) and "_api" in Path(vars(value).get("__file__") or "").parts
            )
            if is_api and name != "raw_ops" and find(inner) is not MISSING:
                yield from _walk(value, inner)


def _has(cls, name):
    """Whether a class has a method, or its instances get such a field."""
    if hasattr(cls, name):
        return True
    if cls.__module__ == "tfmini._data.options":  # their fields come from a table
        return hasattr(cls(), name)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tfmini")]
    field = rf"\b(self|made)\.{name}\b|^    {name}:|\b{name}=|[\"' ]{name}[\"']"
    return any(re.search(field, _source(base), re.M) for base in ours)


@functools.cache
def _source(cls):
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):
        return ""


def absent_names(tensorflow):
    """Each path that tfmini lacks, with another of the same thing that it has, or with None."""
    with warnings.catch_warnings(action="ignore"):
        public = sorted(_walk(tensorflow), key=lambda x: (".v1." in x[0], x[0].count("."), x[0]))
    present, classes, absent = {}, {}, dict.fromkeys(_OP_TYPES)
    for path, value in public:
        if (ours := find(path)) is not MISSING and callable(value):
            present.setdefault(id(value), path)
            is_class = inspect.isclass(value) and inspect.isclass(ours)
            if (
                is_class
                and ours.__module__.startswith("tfmini")
                and not issubclass(ours, enum.Enum)
            ):
                classes.setdefault(ours, (path, value))
    for path, value in public:
        if find(path) is MISSING and path.replace(".compat.v1.", ".", 1) not in absent:
            absent[path] = present.get(id(value))
    for cls, (path, theirs) in sorted(classes.items(), key=lambda item: len(item[0].__mro__)):
        bases = [classes[base][0] for base in cls.__mro__ if base in classes]
        for name in dir(theirs):
            inherited = any(f"{base}.{name}" in absent for base in bases)
            if name[0] != "_" and not inherited and not _has(cls, name):
                absent[f"{path}.{name}"] = None
    return absent


def _is_absent(path):
    owner, _, name = path.rpartition(".")
    return not _has(cls, name) if inspect.isclass(cls := find(owner)) else find(path) is MISSING


def listed(table):
    return {*table["renamed"], *(name for group in table["groups"] for name in group["names"])}


def pruned(table):
    for group in table["groups"]:
        group["names"] = sorted(filter(_is_absent, group["names"]))
    table["renamed"] = {
        old: new for old, new in sorted(table["renamed"].items()) if find(old) is MISSING
    }
    table["classes"] = {}
    for path in sorted(listed(table)):
        owner, _, name = path.rpartition(".")
        # unittest would take test_session for a test, and fail to get it.
        if inspect.isclass(cls := find(owner)) and not name.startswith("test"):
            table["classes"].setdefault(owner, [cls.__module__, cls.__name__]).append(name)
    return table


def refilled(table, absent):
    table["renamed"] = {old: new for old, new in absent.items() if new}
    for group in table["groups"]:
        group["names"] = []
    for path in absent.keys() - table["renamed"].keys():
        next(g for g in table["groups"] if re.search(g["match"], path))["names"].append(path)
    return table


def page(table):
    lines = [INTRODUCTION.rstrip()]
    for group in filter(lambda group: group["names"], table["groups"]):
        owners = collections.defaultdict(list)
        for path in group["names"]:
            owners[path.rpartition(".")[0]].append(f"`{path.rpartition('.')[2]}`")
        lines += ["", f"## {group['topic']}", "", group["advice"], ""]
        lines += [f"- `{owner}`: {', '.join(names)}" for owner, names in sorted(owners.items())]
    if table["renamed"]:
        lines += ["", "## Under another name", "", "| Absent | Use |", "|---|---|"]
        lines += [f"| `{old}` | `{new}` |" for old, new in table["renamed"].items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    table = json.loads(TABLE.read_bytes())
    if importlib.util.find_spec("tensorflow"):
        refilled(table, absent_names(importlib.import_module("tensorflow")))
    else:
        refilled(table, dict.fromkeys(listed(table)) | table["renamed"])
    TABLE.write_text(json.dumps(pruned(table), indent=1) + "\n")
    PAGE.write_text(page(table))
