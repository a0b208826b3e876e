"""Kernels that draw by rejection, from vectors of float64 parameters.

Try `t` of element `i` out of `n` reads block `t * n + i`, so both engines give the same numbers.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from tfmini._core.op import Array, Namespace
from tfmini._ops.random import philox
from tfmini._ops.random.philox import Words

_SMALL = 10  # below this mean, counts are found by inversion
_MOST = 64  # the chance of a higher count is then below 1e-29


def _units(xp: Namespace, key: Words, offsets: Array) -> list[Array]:
    return [(word.astype(np.float64) + 0.5) / 2**32 for word in philox.blocks(xp, key, offsets)]


def _accepted(xp: Namespace, key: Words, attempt: Callable[..., Array], *given: Array) -> Array:
    """The first result of `attempt(four uniform numbers, *given)` that is not negative."""
    count = np.uint64(len(given[0]))
    places = xp.arange(count, dtype=np.uint64)
    if xp is np:
        found, at, start = np.empty(len(places)), places, count
        while len(at):
            found[at] = drawn = attempt(_units(np, key, start + at), *[x[at] for x in given])
            at, start = at[drawn < 0], start + count
        return found

    def again(state: Words) -> Words:
        start, found = state
        drawn = attempt(_units(xp, key, start + places), *given)
        return start + count, xp.where(found < 0, drawn, found)

    first = count, xp.full(len(places), -1.0, np.float64)
    return jax.lax.while_loop(lambda state: (state[1] < 0).any(), again, first)[1]


def _inverted(xp: Namespace, key: Words, chance: Array, a: Array, b: Array) -> Array:
    """Counts, given the chance of 0. That of `k + 1` is `(a - b k) / (k + 1)` times that of `k`."""
    high, low, *_ = _units(xp, key, xp.arange(len(chance), dtype=np.uint64))

    def goes_on(state: Words) -> Array:
        return (state[0] < _MOST) & (state[1] > state[2]).any()

    def step(state: Words) -> Words:
        k, left, chance, found = state
        following = chance * xp.maximum(a - b * k, 0) / (k + 1)
        return k + 1, left - chance, following, found + ((left > chance) & (following > 0))

    state: Words = np.float64(0), high + (low - 0.5) / 2**32, chance, xp.zeros_like(chance)
    while xp is np and goes_on(state):
        state = step(state)
    return (state if xp is np else jax.lax.while_loop(goes_on, step, state))[3]


def _log_poisson(xp: Namespace, k: Array, rate: Array) -> Array:
    """The log of the chance of `k`, by Stirling's series, in which no large terms cancel."""
    m = xp.maximum(k, 0) + 1
    series = (1 / 12 - (1 / 360 - 1 / (1260 * m * m)) / (m * m)) / m
    return m - rate - k * xp.log1p((m - rate) / rate) - xp.log(2 * np.pi * m) / 2 - series


def gamma(xp: Namespace, key: Words, alpha: Array) -> Array:
    """By Marsaglia and Tsang's method (2000)."""

    def attempt(units: Words, alpha: Array) -> Array:
        d = xp.where(alpha < 1, alpha + 1, alpha) - 1 / 3
        x = xp.sqrt(-2 * xp.log(units[0])) * xp.cos(2 * np.pi * units[1])
        t = x / xp.sqrt(9 * d)
        log_v, v = 3 * xp.log1p(xp.maximum(t, -1 + 1e-9)), (1 + t) ** 3
        holds = (t > -1) & (xp.log(units[2]) < x * x / 2 + d * (log_v - t * (3 + t * (3 + t))))
        return xp.where(holds, d * v * xp.where(alpha < 1, units[3] ** (1 / alpha), 1), -1)

    drawable = (alpha > 0) & (alpha < 1e26)  # above that, the spread is next to no digits
    drawn = _accepted(xp, key, attempt, xp.where(drawable, alpha, 1))
    return xp.where(drawable, drawn, xp.where(alpha > 0, alpha, np.nan))


def _proposed(xp: Namespace, units: Words, a: Array, b: Array, centre: Array) -> Words:
    """A count under the hat of Hörmann's transformed rejection (1993), and the log of a height."""
    u = units[0] - 0.5 + (units[2] - 0.5) / 2**32
    edge = 0.5 - xp.abs(u)
    return xp.floor((2 * a / edge + b) * u + centre), xp.log(units[1] / (a / (edge * edge) + b))


def poisson(xp: Namespace, key: Words, rate: Array) -> Array:
    def attempt(units: Words, rate: Array) -> Array:
        b = 0.931 + 2.53 * xp.sqrt(rate)
        k, height = _proposed(xp, units, 0.02483 * b - 0.059, b, rate + 0.43)
        height += xp.log(1.1239 + 1.1328 / (b - 3.4))
        return xp.where(height <= _log_poisson(xp, k, rate), k, -1)

    small, large = (rate > 0) & (rate < _SMALL), (rate >= _SMALL) & (rate < 1e26)
    low = xp.where(small, rate, 0)
    few = _inverted(xp, key, xp.exp(-low), low, 0)
    many = _accepted(xp, key, attempt, xp.where(large, rate, 1e6))
    return xp.where(small, few, xp.where(large, many, xp.maximum(rate, 0)))


def binomial(xp: Namespace, key: Words, counts: Array, probs: Array) -> Array:
    def attempt(units: Words, n: Array, p: Array) -> Array:
        def log_chance(k: Array) -> Array:  # but for a constant
            return _log_poisson(xp, k, n * p) + _log_poisson(xp, n - k, n - n * p)

        spread = xp.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * spread
        k, height = _proposed(xp, units, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5)
        height += xp.log((2.83 + 5.1 / b) * spread) + log_chance(xp.floor((n + 1) * p))
        return xp.where((k <= n) & (height <= log_chance(k)), k, -1)

    n = xp.floor(xp.clip(xp.nan_to_num(counts), 0, 2.0**62))
    p = xp.clip(xp.nan_to_num(xp.minimum(probs, 1 - probs)), 0, 1)
    small = n * p < _SMALL
    low = xp.where(small, p, 0)
    odds = low / (1 - low)
    few = _inverted(xp, key, xp.exp(n * xp.log1p(-low)), n * odds, odds)
    many = _accepted(xp, key, attempt, xp.where(small, 1e6, n), xp.where(small, 0.5, p))
    drawn = xp.where(small, few, many)
    return xp.where(xp.isnan(counts + probs), np.nan, xp.where(probs > 0.5, n - drawn, drawn))
