"""From a code object to its syntax tree, and back."""

from __future__ import annotations
import __future__

import ast
import bisect
import contextlib
import dis
import functools
import inspect
import itertools
import linecache
import tokenize
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

from tfmini._graph.autograph.syntax import copy_of, depth

Definition = ast.FunctionDef | ast.Lambda
_PADDING = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "COPY_FREE_VARS")
_DEEPEST = 150  # the passes over a tree take up to five of Python's 1,000 frames for each level


def class_of(code: CodeType) -> str:
    """The innermost class around a function, which its private names are mangled with."""
    parts = code.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(parts) if a[0] != "<" and b != "<locals>"]
    return classes[-1].lstrip("_") if classes else ""


def parse(text: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it first read the file
        return ast.parse(text)


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> list[Definition]:
    """All that a file holds, innermost first."""
    return [node for node in ast.walk(parse(text)) if isinstance(node, Definition)][::-1]


def _in_place(code: CodeType, lines: list[str]) -> Iterator[ast.AST]:
    """What stands where the code says that it came from."""
    first = code.co_firstlineno
    if code.co_name == "<lambda>":
        spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
        for node in _definitions("".join(lines)):
            if isinstance(node, ast.Lambda) and node.lineno == first:
                body: Any = node.body
                start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
                if all(start <= a and b <= end for a, b in spans):
                    yield node
    elif first <= len(lines):
        text = "".join(inspect.getblock(lines[first - 1 :]))
        if text[:1].isspace():  # dedenting would change multi-line strings
            block: Any = parse("\n" * (first - 2) + "if 1:\n" + text).body[0]
            yield block.body[0]
        else:
            yield from parse("\n" * (first - 1) + text).body[:1]


def _candidates(code: CodeType, lines: list[str]) -> Iterator[ast.AST]:
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        yield from _in_place(code, lines)
    # An edit moves functions, and %autoreload renumbers them.
    with contextlib.suppress(SyntaxError):
        yield from _definitions("".join(lines))


def _meaning(code: CodeType) -> list[object]:
    """What code does, without what depends on its lines or on the imports of its file."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> object:
        value = step.argval
        if isinstance(value, CodeType):  # the body of a class holds its line
            return value.co_flags & inspect.CO_OPTIMIZED and _meaning(value)
        if step.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, value)
        return value if isinstance(value, frozenset) else repr(value)

    return [code.co_varnames, *((s.opname.replace("_METHOD", "_ATTR"), operand(s)) for s in steps)]


def _is_source(node: Definition, code: CodeType) -> bool:
    if any(name[0] == "@" for name in (*code.co_names, *code.co_varnames)):  # pytest rewrote it
        return True
    with contextlib.suppress(SyntaxError):  # another function's `nonlocal`
        if _meaning(compiled(node, code, ())) == (meaning := _meaning(code)):
            return True
        # Line breaks change a few instructions, and %autoreload compiles without the user's.
        plain: Any = parse(ast.unparse(node)).body[0]
        return _meaning(compiled(getattr(plain, "value", plain), code, ())) == meaning
    return False


def definition(code: CodeType, namespace: dict[str, Any]) -> Definition | str:
    """The tree of a function without its decorators, or why there is none to convert."""
    linecache.checkcache(code.co_filename)
    for node in _candidates(code, linecache.getlines(code.co_filename, namespace)):
        if isinstance(node, Definition) and getattr(node, "name", "<lambda>") == code.co_name:
            if depth(node) > _DEEPEST:
                return f"its syntax is nested more than {_DEEPEST} levels deep"
            if isinstance(tree := copy_of(node), ast.FunctionDef):
                vars(tree).update(decorator_list=[], type_params=[])
            if _is_source(tree, code):
                return tree
    return "its source code cannot be found, or has changed since it was loaded"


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
