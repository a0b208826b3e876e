"""Which variables are read after a branch or in a loop's later steps, as diastatic-malt finds."""

from __future__ import annotations

import ast
import importlib.util  # noqa: F401  # malt uses it without importing it
from typing import Any

from tfmini._graph.autograph import syntax
from tfmini._graph.autograph.syntax import SCOPES, copy_of, load


def _free(scope: Any) -> set[str]:
    """The names that a nested function or class may take from around it."""
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    outside = [node for node in ast.iter_child_nodes(scope) if node not in body]
    own = syntax.assigned(body) - syntax.declared(body, ast.Nonlocal)
    own = set() if isinstance(scope, ast.ClassDef) else own
    own |= {node.arg for node in syntax.within(outside) if isinstance(node, ast.arg)}
    return _read(body) - own | _read(outside)


def _read(nodes: list[Any]) -> set[str]:
    names: set[str] = set()
    for node in syntax.within(nodes):
        if isinstance(node, SCOPES):
            names |= _free(node)
        elif isinstance(node, ast.Name):
            names.add(node.id)
    return names


class _Simplified(ast.NodeTransformer):
    """Leaves one scope, in which naming a closure reads all that the closure does."""

    def __init__(self, body: list[Any]) -> None:
        nodes = list(syntax.within(body))
        self.called = {getattr(node.func, "id", "") for node in nodes if isinstance(node, ast.Call)}
        self.closures: dict[str, set[str]] = {}  # what each may read, whichever it is
        self.latest: dict[str, set[str]] = {}  # or, after a definition, what that one does
        for node in nodes:
            for name, free in self.defined(node).items():
                self.closures.setdefault(name, set()).update(free)

    def defined(self, node: ast.AST) -> dict[str, set[str]]:
        """The closures that a statement binds, and what they read."""
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return {node.name: _free(node)}
        if not isinstance(node, ast.Assign) or not syntax.holds([node.value], ast.Lambda):
            return {}
        # A lambda that is an argument is taken to be used up, unless the result is called.
        is_kept = syntax.holds([node.value], ast.Lambda, (*SCOPES, ast.Call))
        lambdas = [each for each in syntax.within([node.value]) if isinstance(each, ast.Lambda)]
        names = syntax.assigned(node.targets)
        return {name: _read(lambdas) for name in names if is_kept or name in self.called}

    def reading(self, names: set[str]) -> ast.expr:
        found: set[str] = set()
        closures = self.closures | self.latest
        while names:
            found |= names
            names = {each for name in names for each in closures.get(name, ())} - found
        return ast.Tuple([load(name) for name in found], ast.Load())

    def visit(self, node: Any) -> Any:
        defined, before = self.defined(node), self.latest
        simple = self.simplified(node)
        unchanged = {name: free for name, free in before.items() if self.latest.get(name) is free}
        self.latest = unchanged | defined
        return simple

    def simplified(self, node: Any) -> Any:
        if isinstance(node, SCOPES):
            reads = self.reading(_free(node))
            return reads if isinstance(node, ast.Lambda) else syntax.store(node.name, reads)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            return self.reading({node.id}) if node.id in self.closures else node
        if isinstance(node, ast.Global | ast.Nonlocal | ast.AnnAssign):
            value = getattr(node, "value", None)
            return self.visit(ast.Assign([node.target], value)) if value else ast.Pass()  # type: ignore[union-attr]
        self.generic_visit(node)
        if getattr(node, "stop", ""):
            node.body.insert(0, ast.Expr(load(node.stop)))
        if isinstance(node, ast.Try):
            # malt reaches a handler only after the body, but that may fail before it assigns.
            for handler in node.handlers:
                failed = copy_of(handler.body)
                for each in syntax.within(failed):
                    each.site = None
                node = ast.If(ast.Constant(None), failed, [node])
        if isinstance(node, ast.For):
            # The target keeps its old value if there is no step, so only the body assigns it.
            node.body.insert(0, ast.Assign([node.target], ast.Constant(None)))
            loop = ast.While(ast.Constant(None), node.body, [])
            loop.site = node.site  # type: ignore[attr-defined]
            return [ast.Expr(node.iter), loop]
        return node


def liveness_at_sites(body: list[Any]) -> dict[int, list[set[str]]]:
    """The variables that are live before, and after, each statement that has a `site` number."""
    from malt.pyct import anno, cfg, naming, qual_names, transformer
    from malt.pyct.static_analysis import activity, liveness, reaching_fndefs

    # A statement at each end keeps every block off the edge of malt's graph.
    tree: Any = syntax.function("f", [ast.Pass(), *body, ast.Pass()])
    tree = _Simplified(body).generic_visit(tree)
    tree.returns = None
    info = transformer.EntityInfo("f", "", "", (), {})
    analysis = transformer.Context(info, naming.Namer({}), None)
    graphs = cfg.build(tree)
    tree = activity.resolve(qual_names.resolve(tree), analysis, None)
    tree = liveness.resolve(reaching_fndefs.resolve(tree, analysis, graphs), analysis, graphs)
    keys = anno.Static.LIVE_VARS_IN, anno.Static.LIVE_VARS_OUT
    nodes: list[Any] = [n for n in ast.walk(tree) if getattr(n, "site", None) is not None]
    return {n.site: [set(map(str, anno.getanno(n, key))) for key in keys] for n in nodes}
