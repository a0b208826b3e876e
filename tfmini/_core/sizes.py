"""Unknown sizes with identity: integer polynomials in symbols.

While tracing, each None in a shape is a symbol. Arithmetic on sizes stays exact, so that
`batch * 3136 // batch` is 3136. Whatever is no polynomial becomes a fresh symbol.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeGuard

import numpy as np

if TYPE_CHECKING:
    from typing_extensions import TypeIs

_MOST_TERMS, _HIGHEST_DEGREE = 32, 64
_serials = itertools.count()


class Symbol:
    """One unknown integer. It is `signed` if it comes from data, and so may be negative."""

    __slots__ = ("name", "signed", "serial")

    def __init__(self, name: str | None, signed: bool) -> None:
        self.name, self.signed, self.serial = name, signed, next(_serials)

    def __lt__(self, other: Symbol) -> bool:
        return self.serial < other.serial


Terms: TypeAlias = dict[tuple[Symbol, ...], int]


class Poly:
    """A size that is not constant. `==` means "provably equal"; there is no order."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @property
    def symbols(self) -> list[Symbol]:
        return sorted({symbol for monomial in self.terms for symbol in monomial})

    def __add__(self, other: Size) -> Size:
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        pairs = itertools.product(self.terms.items(), _terms(other).items())
        return _collect((tuple(sorted(m + n)), a * b) for (m, a), (n, b) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_quotient(other, self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        def term(monomial: tuple[Symbol, ...], factor: int) -> str:
            names = [symbol.name or "None" for symbol in monomial]
            return "*".join(names if factor == 1 and names else [str(factor), *names])

        ordered = sorted(self.terms.items(), key=lambda item: (-len(item[0]), item[0]))
        return " + ".join(term(*item) for item in ordered).replace("+ -", "- ")


Size: TypeAlias = int | Poly
Sizes: TypeAlias = tuple[Size, ...]  # a shape of known rank
Shape: TypeAlias = Sizes | None  # as rules see it: None where even the rank is unknown
KnownShape: TypeAlias = tuple[int, ...]  # as kernels and engines see it


def unknown(name: str | None = None, *, signed: bool = False) -> Poly:
    """A size that nothing else is known to equal."""
    return Poly({(Symbol(name, signed),): 1})


def _terms(size: Size) -> Terms:
    if isinstance(size, Poly):
        return size.terms
    return {} if size == 0 else {(): int(size) if isinstance(size, np.integer | Padded) else size}


def _collect(pairs: Iterable[tuple[tuple[Symbol, ...], int]]) -> Size:
    sums: Terms = {}
    for monomial, factor in pairs:
        sums[monomial] = sums.get(monomial, 0) + factor
    terms = {monomial: factor for monomial, factor in sums.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    too_large = any(is_above(n, 2**63 - 1) or is_above(-n, 2**63 - 1) for n in terms.values())
    too_large = too_large or max(map(len, terms)) > _HIGHEST_DEGREE
    return unknown(signed=True) if too_large or len(terms) > _MOST_TERMS else Poly(terms)


def is_known(size: Size) -> TypeIs[int]:
    return size.__class__ is not Poly


def is_above(size: Size, bound: float) -> TypeGuard[int]:
    """Whether it is a number above `bound`. Under tf.to_jax a known size may be JAX's symbol."""
    return isinstance(size, (int, np.integer)) and size > bound


def all_known(shape: Shape) -> TypeGuard[KnownShape]:
    """Whether the rank and every size are constants."""
    return shape is not None and Poly not in map(type, shape)


def is_nonnegative(size: Size) -> bool:
    """Whether `size` provably cannot be below zero."""
    return all(
        factor >= 0 and not any(symbol.signed for symbol in monomial)
        for monomial, factor in _terms(size).items()
    )


def never_equal(a: Size, b: Size) -> bool:
    """Whether `a` and `b` differ for all positive values of their symbols."""
    gap = a - b
    if is_known(gap):
        return gap != 0
    step = math.gcd(*(factor for monomial, factor in gap.terms.items() if monomial))
    if gap.terms.get((), 0) % step:
        return True
    return a != 0 and b != 0 and (is_nonnegative(gap) or is_nonnegative(-gap))


def exact_quotient(a: Size, b: Size) -> Size | None:
    """The polynomial q with `a == q * b`, or None if there is none."""
    if b == 0:
        return None
    if is_known(a) and is_known(b):
        return a // b if a % b == 0 else None
    quotient: Size = 0
    lead, lead_factor = _leading(b)
    for _ in range(_MOST_TERMS + 1):
        if a == 0:
            return quotient
        monomial, factor = _leading(a)
        rest = list(monomial)
        for symbol in lead:
            if symbol not in rest:
                return None
            rest.remove(symbol)
        if factor % lead_factor:
            return None
        term = _collect([(tuple(rest), factor // lead_factor)])
        quotient, a = quotient + term, a - term * b
    return None


def _leading(size: Size) -> tuple[tuple[Symbol, ...], int]:
    return max(_terms(size).items(), key=lambda item: (len(item[0]), item[0]))


def floor_quotient(a: Size, b: Size) -> Size:
    exact = a // b if is_known(a) and is_known(b) and b != 0 else exact_quotient(a, b)
    return unknown(signed=not (is_nonnegative(a) and is_nonnegative(b))) if exact is None else exact


def remainder(a: Size, b: Size) -> Size:
    if is_known(a) and is_known(b) and b != 0:
        return a % b
    return 0 if exact_quotient(a, b) is not None else unknown(signed=not is_nonnegative(b))


def with_fresh_symbols(shape: Shape) -> Shape:
    """`shape` with its constants kept and the identity of its other sizes forgotten."""
    return shape and tuple(size if is_known(size) else unknown() for size in shape)


def show(shape: Sequence[Size | None] | None) -> str:
    """A shape as messages print it: (batch, 8*time, None)."""
    return "<unknown>" if shape is None else str(tuple(shape))


class Padded(int):
    """While a program is built: a size that has room for more rows than a call has."""

    true: Poly  # how many it has

    def __new__(cls, room: int, true: Poly) -> Self:
        made = super().__new__(cls, room)
        made.true = true
        return made


def true_sizes(shape: Sequence[Size]) -> Sizes:
    return tuple([size.true if isinstance(size, Padded) else size for size in shape])


def evaluated(size: Size, symbols: Mapping[Symbol, Any]) -> Any:
    """A size at some values of its symbols, which may be arrays."""
    if is_known(size):
        return size
    return sum(math.prod([symbols[s] for s in m], start=factor) for m, factor in size.terms.items())
