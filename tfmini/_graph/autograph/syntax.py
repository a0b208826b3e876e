"""Small questions about syntax trees, and small pieces of them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
FLOW = (ast.If, *LOOPS)
JUMPS = (ast.Break, ast.Continue, ast.Return)
placed: Any = ast.copy_location  # so that a traceback through a new node shows the user's line


def within(nodes: Iterable[Any], closed: tuple[type, ...] = SCOPES) -> Iterator[Any]:
    """These nodes and all below them, but nothing below one of the `closed` kinds."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, closed) and node.__class__ not in (ast.Name, ast.Constant):
            pending += ast.iter_child_nodes(node)


def depth(node: ast.AST) -> int:
    levels, level = 0, [node]
    while level:
        levels, level = levels + 1, [n for each in level for n in ast.iter_child_nodes(each)]
    return levels


def copy_of(node: object) -> Any:
    """A copy of a tree. Marks on its nodes are kept, and never followed.

    All trees share one `ast.Load()`, on which IPython leaves a `parent` that leads back to it.
    """
    if isinstance(node, list):
        return [copy_of(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    made = node.__class__.__new__(node.__class__)
    vars(made).update(vars(node), **{name: copy_of(item) for name, item in ast.iter_fields(node)})
    return made


def holds(nodes: Iterable[Any], kinds: Any, closed: tuple[type, ...] = SCOPES) -> bool:
    return any(isinstance(node, kinds) for node in within(nodes, closed))


def assigned(nodes: Iterable[Any]) -> set[str]:
    """The variables that some statements bind or delete."""
    names: set[str] = set()
    private: set[ast.AST] = set()  # to a comprehension
    for node in within(nodes):
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in private:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def declared(nodes: Iterable[Any], kind: Any) -> set[str]:
    """The names in `global` or `nonlocal` statements."""
    statements = within(nodes, (*SCOPES, ast.expr))
    return {name for node in statements if isinstance(node, kind) for name in node.names}


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str, value: Any) -> ast.Assign:
    expression = value if isinstance(value, ast.expr) else ast.Constant(value)
    return ast.Assign([ast.Name(name, ast.Store())], expression)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def function(name: str, body: list[Any], *names: str) -> ast.FunctionDef:
    return ast.FunctionDef(name=name, args=parameters(*names), body=body, decorator_list=[])
