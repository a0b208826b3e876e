"""On this machine's default device: the ops against NumPy, and the rows beside plain JAX."""

from __future__ import annotations

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import tfmini as tf
from benchmarks import core_rows, shape_rows, training_rows
from benchmarks.harness import Row, duration, measure

TESTS = "op_table test_parity.py test_control_flow.py test_random_programs.py"


def _bandwidth(axis: int) -> Row:
    images = np.zeros((64, 512, 512, 3), np.float32)
    return Row(
        f"reverse of 200 MB along axis {axis}, against a copy",
        lambda tf: functools.partial(tf.reverse, tf.constant(images), [axis]),
        lambda: functools.partial(jax.jit(jnp.copy), jnp.asarray(images)),
        warm_up=8,
        awaited=True,
    )


def main() -> int:
    # In a process of their own, which must end before this one takes the device.
    paths = [f"tfmini_tests/{name}" for name in TESTS.split()]
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "--engine=xla", *paths])
    print(f"\nOn {tf.ones([]).device}, {jax.devices()[0].device_kind}:")
    for row in [*core_rows.ROWS, *shape_rows.ROWS, *training_rows.ROWS]:
        if row.in_jax:
            ours, theirs = measure(row, with_tensorflow=False).steady.values()
            print(f"{row.name}: {duration(ours)}, {ours / theirs:.2f} of JAX's time")
    for row in map(_bandwidth, range(4)):
        ours, copying = measure(row, with_tensorflow=False).steady.values()
        print(f"{row.name}: {copying / ours:.0%} of its bandwidth")
    return status.returncode


if __name__ == "__main__":
    sys.exit(main())
