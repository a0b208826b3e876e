"""Control flow, logic and calls in a syntax tree, as calls of the operators."""

from __future__ import annotations

import ast
import functools
from typing import Any

from tfmini._graph.autograph import jumps, syntax
from tfmini._graph.autograph.liveness import liveness_at_sites
from tfmini._graph.autograph.syntax import FLOW, JUMPS, LOOPS, copy_of, holds, load, placed, within
from tfmini._graph.autograph.variables import ATTRIBUTE, CONTENTS, ITEM, Site

OPERATORS, SITES = "ag__", "sites__"  # the two free variables of converted code
_ALWAYS = {
    ast.Yield: "`yield`, as a generator",
    ast.YieldFrom: "`yield from`, as a generator",
    ast.Match: "a `match` statement",
    ast.TryStar: "`except*`",
}


def _obstacle(body: list[Any]) -> str | None:
    """The construct that keeps a function's control flow in Python, if there is one."""
    for node in within(body):
        if type(node) in _ALWAYS:
            return _ALWAYS[type(node)]
        if isinstance(node, ast.ExceptHandler) and node.name:
            return f"`except ... as {node.name}`"
        if isinstance(node, LOOPS) and node.orelse:
            return f"{type(node).__name__.lower()}/else"
        if isinstance(node, ast.While) and holds([node.test], ast.NamedExpr):
            return "a walrus (:=) in a loop test"
        if isinstance(node, FLOW) and holds([*node.body, *node.orelse], ast.AnnAssign):
            return "an annotated assignment in a branch or loop"
        if isinstance(node, ast.Try) and holds(node.finalbody, JUMPS):
            return "return, break or continue in `finally`"
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            name = node.func.id
            if name in ("eval", "exec") or (name in ("locals", "vars") and not node.args):
                return f"{name}()"
    return None


def _operator(name: str, origin: Any, *arguments: Any) -> ast.Call:
    function = ast.Attribute(load(OPERATORS), name, ast.Load())
    return placed(ast.Call(function, [*arguments], []), origin)


def _later(expression: Any, *names: str) -> ast.Lambda:
    return placed(ast.Lambda(syntax.parameters(*names), expression), expression)


def _last_name(node: object) -> str | None:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _names(node: Any) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_path(node: Any) -> bool:
    """Whether an expression only looks things up, as `self.state["h"]` does."""
    kinds = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.expr_context)
    arithmetic = (ast.UnaryOp, ast.BinOp, ast.USub, ast.Add, ast.Sub, ast.Tuple)
    return all(isinstance(part, (*kinds, *arithmetic)) for part in ast.walk(node))


class Rewriter(ast.NodeTransformer):
    """Rewrites one function. Those nested in it get a rewriter of their own."""

    def __init__(self, sites: list[Site], private: str, in_class: bool) -> None:
        self.sites, self.private, self.in_class = sites, private, in_class
        self.obstacle: str | None = None

    def mangled(self, name: str) -> str:
        is_private = self.private and name.startswith("__") and not name.endswith("__")
        return f"_{self.private}{name}" if is_private else name

    def function(self, node: Any) -> Any:
        is_lambda = isinstance(node, ast.Lambda)
        body = [node.body] if is_lambda else node.body
        self.first = [each.arg for each in (*node.args.posonlyargs, *node.args.args)][:1]
        self.obstacle = _obstacle(body)
        if is_lambda:
            node.body = self.visit(node.body)
            return node
        head = body[:1] if ast.get_docstring(node, clean=False) is not None else []
        body = body[len(head) :]
        if self.obstacle:
            reason = [ast.Constant(node.name), ast.Constant(f"it uses {self.obstacle}")]
            item = ast.withitem(_operator("Unconverted", body[0], *reason))
            node.body = [*head, placed(ast.With([item], self.block(body)), body[0])]
            return node
        self.globals = syntax.declared(body, ast.Global)
        self.nonlocals = syntax.declared(body, ast.Nonlocal)
        head += self.declarations(self.globals | self.nonlocals)
        if holds(body, FLOW):
            body = jumps.lowered(body)
            statements: list[Any] = [each for each in within(body) if isinstance(each, FLOW)]
            for number, statement in enumerate(statements):
                statement.site = number
            self.liveness = functools.cache(functools.partial(liveness_at_sites, copy_of(body)))
            # An annotation makes a name local, for the closures that are alone in assigning it.
            for name in sorted(syntax.assigned(statements) - self.globals - self.nonlocals):
                head.append(ast.AnnAssign(ast.Name(name, ast.Store()), load("object"), None, 1))
        node.body = head + self.block(body)
        return node

    def block(self, statements: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined]

    def declarations(self, names: set[str]) -> list[Any]:
        groups = ((ast.Global, names & self.globals), (ast.Nonlocal, names - self.globals))
        return [kind(sorted(group)) for kind, group in groups if group]

    def visit(self, node: ast.AST) -> Any:
        stays = self.obstacle and isinstance(node, (*FLOW, ast.Global, ast.Nonlocal))
        return self.generic_visit(node) if stays else super().visit(node)

    def visit_Global(self, node: object) -> Any:
        return placed(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_FunctionDef(self, node: object) -> Any:
        if "do_not_convert" in map(_last_name, getattr(node, "decorator_list", ())):
            return node
        return Rewriter(self.sites, self.private, self.in_class).function(node)

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: object) -> Any:
        return node  # its methods are converted when they are called

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Call(self, node: Any) -> Any:
        self.generic_visit(node)
        if _last_name(node) == "super" and not node.args and self.in_class and self.first:
            node.args = [load("__class__"), load(self.first[0])]
        elif not (self.obstacle and _last_name(node) == "set_loop_options"):
            node.func = _operator("converted", node.func, node.func)
        return node

    def _stays(self, deferred: list[Any]) -> bool:
        """Whether an expression stays Python's: in a lambda, := would bind elsewhere."""
        return bool(self.obstacle) or holds(deferred, ast.NamedExpr)

    def visit_BoolOp(self, node: Any) -> Any:
        stays = self._stays(node.values[1:])
        self.generic_visit(node)
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        first, *rest = node.values
        return node if stays else _operator(name, node, first, *map(_later, rest))

    def visit_UnaryOp(self, node: Any) -> Any:
        self.generic_visit(node)
        return _operator("not_", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: Any) -> Any:
        stays = self._stays([node.body, node.orelse])
        self.generic_visit(node)
        branches = _later(node.body), _later(node.orelse)
        return node if stays else _operator("if_else", node, node.test, *branches)

    def visit_Compare(self, node: Any) -> Any:
        stays = len(node.ops) == 1 or self._stays(node.comparators)
        self.generic_visit(node)
        if stays:
            return node
        links = []
        for op, right in zip(node.ops, node.comparators):
            comparison = placed(ast.Compare(load("a"), [op], [load("b")]), node)
            links += [_later(comparison, "a", "b"), _later(right)]
        return _operator("chain", node, node.left, *links)

    def _site(self, node: Any, statements: list[Any]) -> tuple[set[str], Any]:
        """The variables that a statement assigns, and an expression for all that it may change."""
        names = syntax.assigned(statements)
        targets: dict[str, Any] = {
            ast.unparse(each): each
            for each in within(statements)
            if isinstance(each, ast.Attribute | ast.Subscript)
            and not isinstance(each.ctx, ast.Load)
            and _is_path(each)
        }
        paths, finders = [], []
        for target in [targets[text] for text in sorted(targets)]:
            key: Any = getattr(target, "slice", None) or ast.Constant(self.mangled(target.attr))
            kind = ITEM if isinstance(target, ast.Subscript) else ATTRIBUTE
            parts = [target.value, key]
            # If the statement chooses the item, as in `h[k] = ...` for each k, it may be any.
            for part in ast.walk(target):
                if isinstance(part, ast.Subscript) and _names(part.slice) & names:
                    kind, target, parts = CONTENTS, part.value, [part.value, ast.Constant(None)]
            paths.append((ast.unparse(target), kind, _names(target) & names))
            finders.append(_later(placed(ast.Tuple(copy_of(parts), ast.Load()), target)))
        spelt = {name: self.mangled(name) for name in sorted(names)}
        outer = self.globals | self.nonlocals
        stop = getattr(node, "stop", "")
        self.sites.append(Site(self.liveness, node.site, spelt, outer, paths, stop))
        site = ast.Subscript(load(SITES), ast.Constant(len(self.sites) - 1), ast.Load())
        return names, ast.Tuple([site, *finders], ast.Load())

    def _closure(self, name: str, names: set[str], body: Any, origin: Any, *given: str) -> Any:
        statements = self.declarations(names) + self.block(body)
        return placed(syntax.function(name, statements or [ast.Pass()], *given), origin)

    def _options(self, node: Any) -> list[Any]:
        """Takes a call of set_loop_options from the head of a loop's body."""
        call = node.head.value if isinstance(node.head, ast.Expr) else None
        if not isinstance(call, ast.Call) or _last_name(call) != "set_loop_options":
            return []
        node.body.remove(node.head)
        call.func = ast.Attribute(load(OPERATORS), "LoopOptions", ast.Load())
        return [_later(self.generic_visit(call))]

    def visit_If(self, node: Any) -> Any:
        names, site = self._site(node, node.body + node.orelse)
        test = node.test
        call = _operator("if_", test, self.visit(test), load("if__"), load("else__"), site)
        return [
            self._closure("if__", names, node.body, test),
            self._closure("else__", names, node.orelse, test),
            placed(ast.Expr(call), test),
        ]

    def visit_While(self, node: Any) -> Any:
        options, test = self._options(node), node.test
        names, site = self._site(node, node.body)
        call = _operator("while_", test, _later(self.visit(test)), load("while__"), site, *options)
        return [self._closure("while__", names, node.body, test), placed(ast.Expr(call), test)]

    def visit_For(self, node: Any) -> Any:
        options, over = self._options(node), node.iter
        body = [placed(ast.Assign([node.target], load("item__")), node.target), *node.body]
        names, site = self._site(node, body)
        call = _operator("for_", over, self.visit(over), load("for__"), site, *options)
        return [self._closure("for__", names, body, over, "item__"), placed(ast.Expr(call), over)]
