"""The TensorFlow names in scripts, notebooks and SavedModels that tfmini lacks. Nothing is run."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfmini._core.errors import OpError
from tfmini._graph.autograph.source import parse

Dotted = tuple[str, ...]  # a name below `tf`
_ROOTS: dict[str, Dotted] = {"tensorflow": (), "tfmini": (), "keras": ("keras",)}
_MODEL = "saved_model.pb"
_OF_KERAS = ("initializers", "losses", "metrics", "optimizers")
_TIMED = re.compile(r"^(\s*(?:[\w, ]+=\s*)?)%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-\w\s+)*")
_MAGIC = re.compile(r"\s*(?:[\w, ]+=\s*)?[%!?]|[^#]*\?\s*$|\s*(?:pip|conda|cd|ls|pwd)\b")
_PYTHON_CELL = re.compile(r"%%(?:time|timeit|capture|prun|writefile\s.*\.py)\b")


class Finding(NamedTuple):
    place: str
    text: str
    name: str = ""  # the name that is lacking; without one, the source could not be read


@functools.cache
def _keras_members(package: str) -> dict[str, str] | None:
    """The full name of each member of a package of Keras's API, which is a list of imports."""
    spec = importlib.util.find_spec("keras")
    if spec is None or spec.origin is None:
        return {}
    file = Path(spec.origin).parents[1].joinpath(*package.split("."), "__init__.py")
    if not file.is_file():
        return None
    imports = [n for n in ast.parse(file.read_bytes()).body if isinstance(n, ast.ImportFrom)]
    return {a.asname or a.name: f"{n.module}.{a.name}" for n in imports for a in n.names}


def _keras_lack(name: Dotted) -> str | None:
    """Keras's source tells its names, whatever its backend, and importing it would take seconds."""
    package = "keras._tf_keras.keras"
    if name and name[0] not in (_keras_members(package) or ()):
        package = "keras"
    for part in () if name[:1] == ("src",) else name:
        if (members := _keras_members(package)) is None:
            break
        if part not in members:
            return "Keras 3 has no such name."
        package = members[part]
    return None


@functools.cache
def _lack(name: Dotted) -> str | None:
    """Advice, perhaps empty, if tfmini lacks the name."""
    if name[:2] == ("compat", "v2") and name[2:] != ("enable_v2_behavior",):
        return _lack(name[2:])
    if name[:3] == ("compat", "v1", "keras"):
        return _lack(name[2:])
    if name and name[0] in ("keras", *_OF_KERAS):
        return _keras_lack(name[name[0] == "keras" :])
    try:
        functools.reduce(getattr, name, importlib.import_module("tfmini"))
    except AttributeError as error:
        return str(error).partition(". ")[2] if str(error).startswith("tfmini") else ""
    return None


class _Names(ast.NodeVisitor):
    """Follows imports and plain assignments, scope by scope, to the names that are used."""

    def __init__(self) -> None:
        self.scope: dict[str, Dotted] = {}
        self.used: list[tuple[int, Dotted]] = []
        self._functions: list[Any] = []

    def read(self, body: Sequence[ast.AST]) -> None:
        """Function bodies come last, as they see imports that follow their definitions."""
        outer, self._functions = self._functions, []
        for statement in body:
            self.visit(statement)
        functions, self._functions, scope = self._functions, outer, self.scope
        for function in functions:
            parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
            self.scope = {name: v for name, v in scope.items() if name not in parameters}
            self.read(function.body if isinstance(function.body, list) else [function.body])
        self.scope = scope

    def _dotted(self, node: ast.AST) -> Dotted | None:
        if isinstance(node, ast.Attribute):
            base = self._dotted(node.value)
            return None if base is None else (*base, node.attr)
        return self.scope.get(node.id) if isinstance(node, ast.Name) else None

    def visit_Import(self, node: ast.Import) -> None:
        for each in node.names:
            root, *rest = each.name.split(".")
            self.scope.pop(each.asname or root, None)
            if root in _ROOTS:
                name = (*_ROOTS[root], *rest)
                self.scope[each.asname or root] = name if each.asname else _ROOTS[root]
                self.used.append((each.lineno, name))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        root, *rest = (node.module or "").split(".")
        for each in node.names:
            self.scope.pop(each.asname or each.name, None)
            if root in _ROOTS and not node.level:
                name = (*_ROOTS[root], *rest, *[each.name] * (each.name != "*"))
                self.scope[each.asname or each.name] = name
                self.used.append((each.lineno, name))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = self._dotted(node) if isinstance(node.ctx, ast.Load) else None
        if name is None:
            self.visit(node.value)
        else:
            self.used.append((node.lineno, name))

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self.scope.pop(node.id, None)
        elif node.id in self.scope:
            self.used.append((node.lineno, self.scope[node.id]))

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        name = self._dotted(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name) and name is not None:
                self.scope[target.id] = name
            elif not (isinstance(node.value, ast.Constant) and node.value.value is None):
                self.visit(target)  # `tf = None` is only the fallback of a failed import

    def _defer(self, node: Any) -> None:
        returns = getattr(node, "returns", None)
        for part in filter(None, [*getattr(node, "decorator_list", ()), node.args, returns]):
            self.visit(part)
        self._functions.append(node)

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _defer

    def _enclose(self, node: Any) -> None:
        outer, self.scope = self.scope, dict(self.scope)
        generators = getattr(node, "generators", [])
        for part in [*generators, *(n for n in ast.iter_child_nodes(node) if n not in generators)]:
            self.visit(part)
        self.scope = outer

    visit_ClassDef = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _enclose


def _parse_cell(text: str) -> ast.Module:
    """A line is a magic only where Python refuses it, since `% n` may continue an expression."""
    lines = textwrap.dedent(text.replace("\r\n", "\n")).split("\n")
    first = next((at for at, line in enumerate(lines) if line.strip()), 0)
    if lines[first].startswith("%%"):
        body = lines[first + 1 :] if _PYTHON_CELL.match(lines[first]) else []
        lines = [""] * (first + 1) + body
    while True:
        try:
            return parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            suspects = [i for i in range(at + 1) if _MAGIC.match(lines[i])]
            if not suspects:
                raise
            at = suspects[-1]
            line = lines[at]
            if _TIMED.match(line):
                lines[at] = _TIMED.sub(r"\1", line)
                continue
            lines[at] = line[: len(line) - len(line.lstrip())] + "pass"
            while line.endswith("\\") and at + 1 < len(lines):
                at += 1
                line, lines[at] = lines[at], ""


def _sources(path: Path) -> list[tuple[str, Any]]:
    """A script's bytes, or the text of each code cell, with the start of a finding's place."""
    if path.suffix != ".ipynb":
        return [(f"{path}:", path.read_bytes())]
    cells = enumerate(json.loads(path.read_bytes())["cells"], 1)
    code = {number: cell["source"] for number, cell in cells if cell["cell_type"] == "code"}
    return [(f"{path}:cell {number}:", "".join(source)) for number, source in code.items()]


def _check_file(path: Path, used: set[Dotted]) -> Iterator[Finding]:
    try:
        sources = _sources(path)
    except OSError as error:
        yield Finding(str(path), f"cannot be read: {error.strerror}")
        return
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        yield Finding(str(path), f"is not a notebook: {type(error).__name__}: {error}")
        return
    names = _Names()
    for start, source in sources:
        names.used = []
        try:
            names.read((parse(source) if isinstance(source, bytes) else _parse_cell(source)).body)
        except SyntaxError as error:
            yield Finding(f"{start}{error.lineno or 1}", f"syntax error: {error.msg}")
        except (ValueError, RecursionError, MemoryError) as error:
            yield Finding(f"{start}1", f"cannot be parsed: {type(error).__name__}: {error}")
        for line, name in sorted(set(names.used)):
            used.add(name)
            if (advice := _lack(name)) is not None:
                yield Finding(f"{start}{line}", advice, ".".join(("tf", *name)))


def _check_saved_model(path: Path, used: set[Dotted]) -> Iterator[Finding]:
    from tfmini._saved_model.loading import missing_ops

    used.add(("saved_model", "load"))
    try:
        for function, types in missing_ops(os.fspath(path.parent)).items():
            yield from (Finding(f"{path}:{function}", "", f"tf.raw_ops.{each}") for each in types)
    except OpError as error:
        yield Finding(str(path), f"cannot be read: {error}")


def files_in(paths: Sequence[str]) -> Iterator[Path]:
    """Directories are searched, less hidden ones and virtual environments."""
    for path in paths:
        if not os.path.isdir(path):
            yield Path(path)
        for folder, folders, files in os.walk(path):
            kept = [name for name in folders if not Path(folder, name, "pyvenv.cfg").exists()]
            folders[:] = sorted(name for name in kept if name[0] != ".")
            found = [name for name in files if name.endswith((".py", ".ipynb")) or name == _MODEL]
            yield from filter(Path.is_file, (Path(folder, name) for name in sorted(found)))


def check(paths: Sequence[str]) -> int:
    """Print the findings. The status is 1 if a name is lacking, and 2 if a file is unreadable."""
    files, lacking, advised, unread = [*files_in(paths)], set(), set(), 0
    used: set[Dotted] = set()
    for path in files:
        read = _check_saved_model if path.name == _MODEL else _check_file
        for place, text, name in read(path, used):
            if name:
                lacking.add(name)
                print(f"{place}: {name}" + f"  ({text})" * bool(text and text not in advised))
                advised.add(text)
            else:
                unread += 1
                print(f"{place}: {text}")
    verdict = f"tfmini lacks {_counted(len(lacking), 'name')}" if lacking else "no name is missing"
    if not used:
        verdict = "found no import of TensorFlow or Keras, so there was nothing to check"
    if unread:
        verdict += f"; {_counted(unread, 'file or cell', 'files or cells')} could not be read"
    print(f"{_counted(len(files), 'file')}: {verdict}.")
    return 2 if unread else int(bool(lacking))


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
