"""break, continue and return as flags, since a closure cannot jump out of its statement."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from tfmini._graph.autograph import syntax
from tfmini._graph.autograph.syntax import FLOW, LOOPS, SCOPES, holds, load, placed, store, within

RETURNED, RESULT = "returned__", "result__"


class _Loop(NamedTuple):
    stop: str  # no further step
    skip: str  # no more of this step


def _leaves(block: list[Any]) -> bool:
    """Whether control never reaches the end of a block."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    if isinstance(last, ast.While) and isinstance(last.test, ast.Constant) and last.test.value:
        return not holds(last.body, ast.Break, SCOPES + LOOPS)
    return isinstance(last, (*syntax.JUMPS, ast.Raise))


def _unless(flag: str, block: list[Any]) -> list[Any]:
    # Setting the flag again tells a traced branch that it is True there.
    return [placed(ast.If(load(flag), [store(flag, True)], block), block[0])] if block else []


class _Lowering:
    def __init__(self, returns: bool) -> None:
        self.returns, self.count = returns, 0
        self.loops: list[_Loop] = []

    def flags(self, loops: list[_Loop], *more: str) -> list[str]:
        return list(dict.fromkeys([*more, *(flag for loop in loops for flag in loop if flag)]))

    def jumps(self, block: list[Any]) -> bool:
        leaves = holds(block, ast.Return) or holds(block, syntax.JUMPS, SCOPES + LOOPS)
        return leaves and (self.returns or bool(self.loops))

    @property
    def skip(self) -> str:
        return self.loops[-1].skip if self.loops else RETURNED

    def block(self, statements: list[Any]) -> list[Any]:
        done: list[Any] = []
        for position, statement in enumerate(statements):
            if not self.jumps([statement]):
                done += self.statement(statement)
                continue
            rest = statements[position + 1 :]
            if isinstance(statement, ast.If) and _leaves(statement.body):
                statement.orelse, rest = statement.orelse + rest, []
            elif isinstance(statement, ast.If) and _leaves(statement.orelse):
                statement.body, rest = statement.body + rest, []
            return done + self.statement(statement) + _unless(self.skip, self.block(rest))
        return done

    def statement(self, node: object) -> list[Any]:
        if isinstance(node, ast.Return) and self.returns:
            raised = [store(flag, True) for flag in self.flags(self.loops, RETURNED)]
            return [placed(each, node) for each in (store(RESULT, node.value), *raised)]
        if isinstance(node, ast.Break):
            return [placed(store(flag, True), node) for flag in self.flags(self.loops[-1:])]
        if isinstance(node, ast.Continue):
            return [placed(store(self.skip, True), node)]
        if isinstance(node, LOOPS):
            return self.loop(node)
        if isinstance(node, ast.If):
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
        elif isinstance(node, ast.With):
            node.body = self.block(node.body)
        elif isinstance(node, ast.Try):
            jumps = self.jumps(node.body)
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
            node.orelse = _unless(self.skip, node.orelse) if jumps else node.orelse
            node.finalbody = self.block(node.finalbody)
            # A jump is called off if leaving a `with` block raises.
            flags = self.flags(self.loops, *[RETURNED] * self.returns) if jumps else []
            for handler in node.handlers:
                handler.body = [store(flag, False) for flag in flags] + self.block(handler.body)
        return [node]

    def loop(self, node: Any) -> list[Any]:
        self.count += 1
        node.head = node.body[0] if isinstance(node.body[0], ast.Expr) else None
        stops = holds(node.body, ast.Return) or holds(node.body, ast.Break, SCOPES + LOOPS)
        continues = holds(node.body, ast.Continue, SCOPES + LOOPS)
        stop = f"break_{self.count}__" * stops
        self.loops.append(_Loop(stop, f"continue_{self.count}__" if continues else stop))
        node.body = [store(self.skip, False)] * continues + self.block(node.body)
        self.loops.pop()
        node.stop = stop
        return [placed(store(stop, False), node), node] if stop else [node]


def lowered(body: list[Any]) -> list[Any]:
    """A function's body with no jump inside a branch or a loop.

    Each loop is given the name of its `stop` flag, and as `head` an expression that opens it.
    """
    returns = holds([node for node in within(body) if isinstance(node, FLOW)], ast.Return)
    if not returns:
        return _Lowering(False).block(body)
    body = body if _leaves(body) else [*body, placed(ast.Return(None), body[-1])]
    return [store(RETURNED, False), *_Lowering(True).block(body), ast.Return(load(RESULT))]
