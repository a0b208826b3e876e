"""What keeps batches of factorisations from hanging on the CPU.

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

_CAN_HANG = jax.__version_info__ < (0, 12, 2)
_UNSHARED = 2000  # JAX shares out no batch whose longest sides, cubed, add up to this or less


def in_small_batches(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel, run on so few matrices at a time that each call stays on its thread.

    Its matrix products have full precision, whatever an accelerator's default.
    """

    def precise(xp: Namespace, *arrays: Array, **attrs: Any) -> Any:
        if xp is np:
            return kernel(xp, *arrays, **attrs)
        with jax.default_matmul_precision("highest"):
            return (careful if _CAN_HANG else kernel)(xp, *arrays, **attrs)

    def careful(xp: Namespace, *arrays: Array, **attrs: Any) -> Any:
        at_once = functools.partial(kernel, xp, **attrs)
        if not all(x.size for x in arrays):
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
