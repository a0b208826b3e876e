"""What keeps factorisations alike on both engines, and batches of them from hanging on the CPU.

NumPy factorises in float64, so where rounding decides an answer XLA must give it.

Older JAX shares a large batch out among XLA's threads, and waits for the shares on one of those
threads. As many such calls at once as there are cores then wait for ever.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tfmini._core.op import Array, Namespace
from tfmini._core.sizes import is_above
from tfmini._ops.math.precision import not_finite, widened

_CAN_HANG = jax.__version_info__ < (0, 12, 2)
_UNSHARED = 2000  # JAX shares out no batch whose longest sides, cubed, add up to this or less


def _vanish(small: Array, large: Array) -> bool:
    """Whether, in some matrix, one of `small` is lost in rounding beside the largest of `large`."""
    rounding = 100 * np.finfo(large.dtype).eps
    return bool((abs(small) <= rounding * abs(large).max(-1, keepdims=True, initial=0)).any())


def near_singular(x: Array, *rest: Array, **_: object) -> bool:
    if not_finite(x, *rest):
        return True
    values = np.linalg.svdvals(widened(x))
    return _vanish(values, values)


def near_singular_below(x: Array, *rest: Array, **_: object) -> bool:
    """The same for a Hermitian matrix that is given by its lower triangle."""
    return near_singular(np.tril(x) + np.tril(x, -1).conj().mT, *rest)


def repeats_a_value(x: Array, values: Array, *vectors: Array, **_: object) -> bool:
    """Whether the vectors are one basis among many."""
    gaps = np.concatenate([np.diff(values), values], -1)
    return bool(vectors) and _vanish(gaps, values)


def in_small_batches(kernel: Callable[..., object]) -> Callable[..., Any]:
    """The kernel, run on so few matrices at a time that each call stays on its thread.

    Its matrix products have full precision, whatever an accelerator's default.
    """

    def precise(xp: Namespace, *arrays: Array, **attrs: object) -> Any:
        if xp is np:
            return kernel(xp, *arrays, **attrs)
        with jax.default_matmul_precision("highest"):
            return (careful if _CAN_HANG else kernel)(xp, *arrays, **attrs)

    def careful(xp: Namespace, *arrays: Array, **attrs: object) -> Any:
        at_once = functools.partial(kernel, xp, **attrs)
        if not all(is_above(x.size, 0) for x in arrays):
            return at_once(*arrays)
        batch = np.broadcast_shapes(*[x.shape[:-2] for x in arrays])
        step = max(1, _UNSHARED // max(n for x in arrays for n in x.shape[-2:]) ** 3)
        if math.prod(batch) <= step:
            return at_once(*arrays)

        def in_turn(*arrays: Array) -> Any:
            rows = [
                xp.broadcast_to(x, batch + x.shape[-2:]).reshape(-1, *x.shape[-2:]) for x in arrays
            ]
            found = jax.lax.map(lambda each: at_once(*each), rows, batch_size=step)
            return jax.tree.map(lambda y: y.reshape(batch + y.shape[1:]), found)

        return jax.lax.platform_dependent(*arrays, cpu=in_turn, default=at_once)

    return precise
