"""From a code object to its syntax tree, and back."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import itertools
import linecache
import tokenize
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda


def class_of(code: CodeType) -> str:
    """The innermost class around a function, which its private names are mangled with."""
    parts = code.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(parts) if a[0] != "<" and b != "<locals>"]
    return classes[-1].lstrip("_") if classes else ""


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it first read the file
        return ast.parse(text)


@functools.lru_cache(maxsize=8)
def _lambdas(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(_parse(text)) if isinstance(node, ast.Lambda)]


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Any]:
    first = code.co_firstlineno
    if code.co_name != "<lambda>":
        text = "".join(inspect.getblock(lines[first - 1 :]))
        if text[:1].isspace():  # dedenting would change multi-line strings
            block: Any = _parse("\n" * (first - 2) + "if 1:\n" + text).body[0]
            yield block.body[0]
        else:
            yield from _parse("\n" * (first - 1) + text).body[:1]
        return
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
    for node in reversed(_lambdas("".join(lines))):  # innermost first
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        if node.lineno == first and all(start <= a and b <= end for a, b in spans):
            yield copy_of(node)


def copy_of(node: Any) -> Any:
    """A deep copy of a tree, with the attributes that were added to its nodes."""
    if isinstance(node, list):
        return [copy_of(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    made = node.__class__.__new__(node.__class__)
    vars(made).update({name: copy_of(item) for name, item in vars(node).items()})
    return made


def _fingerprint(code: CodeType) -> Any:
    constants = {repr(c) for c in code.co_consts if isinstance(c, int | float)}
    return set(code.co_names), set(code.co_varnames), constants


def definition(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """The tree of a function without its decorators, unless its source is gone or has changed."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, namespace)
    instrumented = any(name[0] == "@" for name in (*code.co_names, *code.co_varnames))  # by pytest
    try:
        for node in _candidates(code, lines) if lines else ():
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                node.decorator_list = []
            elif not isinstance(node, ast.Lambda):
                continue
            if instrumented or _fingerprint(compiled(node, code, ())) == _fingerprint(code):
                return node
    except (SyntaxError, tokenize.TokenError):
        pass
    return None


def compiled(node: Definition, original: CodeType, extra: tuple[str, ...]) -> CodeType:
    """Code for a tree, at the user's own lines, with the original's free variables and `extra`."""
    free = ", ".join(name for name in (*original.co_freevars, *extra) if name != "__class__")
    module: Any = ast.parse(f"def _({free}):\n class _____{class_of(original)}: pass")
    statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module.body[0].body[0].body = [statement]
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    return _renamed(code, code.co_qualname, original.co_qualname)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    constants = [_renamed(c, old, new) if isinstance(c, CodeType) else c for c in code.co_consts]
    name = code.co_qualname.replace(old, new, 1)
    return code.replace(co_qualname=name, co_consts=tuple(constants))
