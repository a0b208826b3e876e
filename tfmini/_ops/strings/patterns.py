"""Regular expressions, in RE2's syntax and in linear time."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import re2

from tfmini._core import dtypes, rows, rules
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import STRING
from tfmini._core.errors import InvalidArgumentError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.packed import BETWEEN, Packed
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.strings.simple_patterns import translated
from tfmini._ops.strings.strings import as_bytes, each

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)


@functools.lru_cache(256)
def _compiled(op: str, pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise InvalidArgumentError(
            f"{op}: `pattern` is {brief(pattern)}, which RE2 cannot read: {reason}. It has no "
            "look-around and no back-references."
        ) from None


@functools.lru_cache(256)
def _replacer(
    pattern: bytes, rewrite: bytes, everywhere: bool
) -> tuple[Callable[[Array], Array], Callable[[Packed], Packed | None]]:
    """A function from a vector of strings to another, and its like for packed strings."""
    compiled, parts = _compiled("regex_replace", pattern), _ESCAPE.split(rewrite)
    groups = {b"%d" % n: n for n in range(min(compiled.groups, 9) + 1)}
    if unknown := set(parts[1::2]) - {b"\\", *groups}:
        raise InvalidArgumentError(
            f"regex_replace: `rewrite` is {brief(rewrite)}, but after a backslash it may have only "
            f"another, or a group from 0 to {len(groups) - 1}, and not {unknown.pop()!r}."
        )
    items = [groups.get(part, part) if at % 2 else part for at, part in enumerate(parts)]
    simple = translated(pattern, functools.partial(_compiled, "regex_replace"))

    def replace(text: bytes) -> bytes:
        pieces: list[bytes] = []
        copied, position, last = 0, 0, -1
        while position <= len(text) and (match := compiled.search(text, position)):
            start, end = match.span()
            if end == last:  # an empty match may not touch the one before
                position += 1
                while position < len(text) and text[position] & 0xC0 == 0x80:
                    position += 1
                continue
            pieces.append(text[copied:start])
            pieces += [item if isinstance(item, bytes) else match[item] or b"" for item in items]
            copied = position = last = end
            if not everywhere:
                break
        return b"".join([*pieces, text[copied:]])

    def replace_all(texts: Array) -> Array:
        if simple is None or BETWEEN in rewrite:
            return each(replace, texts)
        served = simple.serves(texts)
        chosen = texts[served].tolist()
        joined = BETWEEN.join(chosen)
        if joined.count(BETWEEN) != len(chosen) - 1:
            return each(replace, texts)
        results = np.empty_like(texts)
        replaced = simple.replace(joined, items, everywhere).split(BETWEEN)
        results[served] = np.fromiter(replaced, object, len(replaced))
        results[~served] = each(replace, texts[~served])
        return results

    def replace_packed(x: Packed) -> Packed | None:
        if simple is None or BETWEEN in rewrite or x.sizes.max() > simple.longest:
            return None
        joined = None if simple.needs_ascii and not x.is_ascii else x.joined()
        return Packed.of_joined(simple.replace(joined, items, everywhere)) if joined else None

    return replace_all, replace_packed


def _rule(x: Value, *scalars: Value, **_: Any) -> Value:
    for scalar, argument in zip(scalars, ("pattern", "rewrite")):
        rules.with_rank(scalar.shape, 0, argument)
    return Value(x.dtype if len(scalars) > 1 else dtypes.bool, x.shape)


def _replace(xp: Namespace, x: Array, pattern: Array, rewrite: Array, *, everywhere: bool) -> Array:
    return _replacer(pattern.item(), rewrite.item(), everywhere)[0](x.ravel()).reshape(x.shape)


def _match(xp: Namespace, x: Array, pattern: Array) -> Array:
    match = _compiled("regex_full_match", pattern.item()).fullmatch
    return each(lambda text: match(text) is not None, x, bool)


_SEARCHED = {"input": STRING, "pattern": STRING}
_REPLACE = Op(
    "regex_replace",
    {**_SEARCHED, "rewrite": STRING},
    _rule,
    _replace,
    packed=lambda x, old, new, *, everywhere: _replacer(old.item(), new.item(), everywhere)[1](x),
    rows=rows.first_only,
)
_MATCH = Op("regex_full_match", _SEARCHED, _rule, _match, rows=rows.first_only)


def _check(op: str, pattern: Operand) -> None:
    """A pattern that is written out is refused at once, and not at the first string."""
    if isinstance(pattern, str | bytes):
        _compiled(op, as_bytes(pattern, op, "pattern"))


@elementwise_dispatchable
def regex_replace(
    input: Operand,
    pattern: Operand,
    rewrite: Operand,
    replace_global: bool = True,
    name: str | None = None,
) -> Tensor:
    r"""Replace each match, or only the first. In `rewrite`, \1 to \9 are groups, and \0 is all.

    >>> tf.strings.regex_replace("one, two", r"(\w+), (\w+)", r"\2 \1").numpy()
    b'two one'
    """
    _check("regex_replace", pattern)
    return _REPLACE(input, pattern, rewrite, everywhere=bool(replace_global))


@elementwise_dispatchable
def regex_full_match(input: Operand, pattern: Operand, name: str | None = None) -> Tensor:
    """Whether the whole of each string matches.

    >>> tf.strings.regex_full_match(["a.png", "a.png.txt"], ".*png").numpy().tolist()
    [True, False]
    """
    _check("regex_full_match", pattern)
    return _MATCH(input, pattern)
