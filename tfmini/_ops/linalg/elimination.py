"""Many small systems at once on the CPU, where calling LAPACK for each costs more than its work."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from tfmini._core.devices import on_cpu
from tfmini._core.op import Array
from tfmini._core.sizes import is_above
from tfmini._ops.math.arithmetic import quotient

_FEWEST, _LARGEST = 64, 16  # systems, and unknowns


def are_many_and_small(rhs: Array) -> bool:
    is_small = all(is_above(n, 0) and is_above(_LARGEST + 1 - n, 0) for n in rhs.shape[-2:])
    is_many = is_above(math.prod(rhs.shape[:-2]), _FEWEST - 1)
    return is_small and is_many and rhs.dtype.kind != "c" and on_cpu()


def eliminated(matrix: Array, rhs: Array) -> list[Array]:
    """The solutions by partial pivoting, and which matrices are singular. The batch goes last."""
    n, columns = rhs.shape[-2:]
    rows = jnp.arange(n)[:, None, None]

    def down(k: Array, m: Array) -> Array:
        best = jnp.where(rows < k, -1, abs(m[:, k, None])).argmax(0)
        found = jnp.take_along_axis(m, best[None], 0, mode="promise_in_bounds")[0]
        pivot, swapped = jax.lax.optimization_barrier((found, m[k]))
        factors = quotient(jnp, jnp.where(rows == best, swapped[k], m[:, k, None]), pivot[k])
        below = jnp.where(rows == best, swapped, m) - factors * pivot
        return jnp.where(rows < k, m, jnp.where(rows == k, pivot, below))

    def up(step: Array, x: Array) -> Array:
        k = n - 1 - step
        solved = quotient(jnp, x[k], m[k, k])
        return jnp.where(rows > k, x, jnp.where(rows == k, solved, x - m[:, k, None] * solved))

    m = jnp.concatenate([matrix, rhs], -1).reshape(-1, n, n + columns).transpose(1, 2, 0)
    m = jax.lax.fori_loop(0, n, down, m)
    x = jax.lax.fori_loop(0, n, up, m[:, n:]).transpose(2, 0, 1)
    return [x.reshape(rhs.shape), (jnp.diagonal(m) == 0).any(-1).reshape(rhs.shape[:-2])]
