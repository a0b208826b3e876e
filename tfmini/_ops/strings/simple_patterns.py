"""Replacing simple patterns in many strings with one call of Python's `re`.

RE2's binding takes microseconds for each match. A pattern is simple if it is made of ASCII, cannot
match nothing, and repeats only single characters: then both engines find the same matches.
The strings are joined by a byte that no translated pattern matches.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmini._core.op import Array
from tfmini._ops.strings.strings import each

_AS_IS = "latin-1"  # Python joins many pieces of str several times sooner than of bytes
_MOST_STEPS = 4096  # of backtracking, for each byte, so that time stays linear
_TOKEN = re.compile(
    rb"""(?P<atom> \[\^?+(?:ESCAPE|[ -Z^-~])++\] | ESCAPE | [^][\\(){}|^$*+?\x80-\xff] )
         (?P<times> (?:[*+?] | \{COUNT(?:,(?:COUNT)?)?\}) \?? )?
       | \(\?: | [()|^$] | \\b""".replace(b"ESCAPE", rb"\\[dswDSWtnr!-/:-@\[-`{-~]").replace(
        b"COUNT", rb"[1-9]\d*"
    ),
    re.VERBOSE,
)
_EDGES = {b"^": rb"(?<![^\xff])", b"$": rb"(?![^\xff])", rb"\b": rb"\b"}
_BEYOND_ASCII = re.compile(rb"\A\.|\A\[\^|\\[DSW]")


class Simple(NamedTuple):
    """A pattern for `re`, and the strings in which it may stand for RE2's."""

    pattern: bytes
    longest: float
    needs_ascii: bool
    only: bytes  # the members of the class, if that is the whole pattern

    def serves(self, texts: Array) -> Array:
        served = np.ones(len(texts), bool)
        if self.longest < math.inf:
            served &= each(len, texts, np.int64) <= self.longest
        return served & each(bytes.isascii, texts, bool) if self.needs_ascii else served

    def replace(self, joined: bytes, rewrite: Sequence[bytes | int], everywhere: bool) -> bytes:
        """`rewrite` holds literal text and the numbers of groups."""
        if everywhere and self.only and rewrite == [b""]:
            return joined.translate(None, self.only)
        if everywhere and len(rewrite) == 1 and isinstance(rewrite[0], bytes):
            return re.sub(self.pattern, rewrite[0], joined)
        whole, rest = 0 in rewrite, b"" if everywhere else rb"([^\xff]*)"
        pattern = (b"(%s)%s" if whole else b"(?:%s)%s") % (self.pattern, rest)
        compiled = re.compile(pattern.decode(_AS_IS), re.ASCII)
        found, step = compiled.split(joined.decode(_AS_IS)), compiled.groups + 1
        items = [item + whole if isinstance(item, int) else item for item in rewrite if item != b""]
        items = [0, *items, *[step - 1] * (not everywhere)]
        last, pieces = found.pop(), [""] * (len(found) // step * len(items))
        for at, item in enumerate(items):  # the text before the match comes first
            if isinstance(item, bytes):
                pieces[at :: len(items)] = [item.decode(_AS_IS)] * (len(found) // step)
            else:
                pieces[at :: len(items)] = found[item::step]
        return ("".join(filter(None, pieces)) + last).encode(_AS_IS)


def translated(pattern: bytes, compile: Callable[[bytes], Any]) -> Simple | None:
    """A valid pattern as a Simple, if it is one. RE2's `compile` says what each atom matches."""
    tokens = list(_TOKEN.finditer(pattern))
    if b"".join(token[0] for token in tokens) != pattern or len(tokens) > _MOST_STEPS:
        return None
    parts: list[bytes] = []
    branches, ways, loops, needs_ascii = [1], 1, 0, False
    looping: tuple[int, set[int]] | None = None  # the last atom's place and members, if it repeats
    for token in tokens:
        text, atom, times = token[0], token["atom"], token["times"] or b""
        if atom:
            matches = compile(atom).fullmatch
            members = bytes(code for code in range(128) if matches(bytes([code])))
            if not members:
                return None
            text = b"[%s]%s" % (re.escape(members), times)
            if looping and not set(members) & looping[1] and times[:1] not in (b"*", b"?"):
                parts[looping[0]] += b"+"  # to give back a character could not help
            greedy = times in (b"+", b"*") and b"|" not in pattern
            looping = (len(parts), set(members)) if greedy else None
            if times == b"+" and set(parts) <= {b"("}:  # `re` scans quickly for a first character
                text = text[:-1] * 2 + b"*"
            needs_ascii |= bool(_BEYOND_ASCII.search(atom))
            if times.startswith(b"?"):
                ways *= 2
            elif times and pattern[token.end() :].strip(b")"):  # the last is never taken back
                loops += b"," in times or not times.startswith(b"{")
        elif text in _EDGES:
            looping = None
        elif text.startswith(b"("):
            branches.append(1)
        elif text == b"|":
            branches[-1] += 1
        elif text == b")":
            ways *= branches.pop()
        if len(branches) > 32:  # `re` parses groups by recursion
            return None
        parts.append(_EDGES.get(text, text))
    ways *= branches.pop()
    bare = b"".join(b"(?:)" if token[0] in _EDGES else token[0] for token in tokens)
    if ways > _MOST_STEPS or compile(bare).fullmatch(b""):
        return None
    longest = (_MOST_STEPS / ways) ** (1 / loops) if loops else math.inf
    is_class = len(tokens) == 1 and times in (b"", b"+")
    return Simple(b"".join(parts), longest, needs_ascii, members if is_class else b"")
