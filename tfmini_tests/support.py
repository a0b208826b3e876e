"""Small tools that several test files share."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from unittest import mock

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._engine import costs, xla
from tfmini._graph.plan import buckets

ROOT = Path(__file__).parent.parent


def on_numpy():
    """A block that never compiles, for tests of many cases."""
    return setting(device=HOST)


def values(structure):
    """A structure with each tensor replaced by nested lists of its elements."""

    def plain(x):
        return None if x is None else np.asarray(tf.convert_to_tensor(x).numpy()).tolist()

    return tf.nest.map_structure(plain, structure)


def expect_none(found):
    """Fail with each thing that was found on a line of its own."""
    if lines := [str(each) for each in found]:
        pytest.fail("\n".join(lines), pytrace=False)


@contextmanager
def raises(error, *words):
    """The block raises `error`, with each of `words` in the message."""
    with pytest.raises(error) as caught:
        yield caught
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)


@contextmanager
def compiles(count):
    """XLA compiles `count` executables in the block."""
    before = xla.cache.compilations
    yield
    assert xla.cache.compilations - before == count


def wait_for_the_compiler():
    for thread in threading.enumerate():
        if thread.name == "tfmini compiler":
            thread.join()


def run_python(code, *arguments, check=True, **environment):
    """A new process that runs `code` after `import numpy as np, tfmini as tf`."""
    command = [
        sys.executable,
        "-c",
        f"import numpy as np, tfmini as tf\n{dedent(code)}",
        *arguments,
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, cwd=ROOT
    )
    assert not (check and done.returncode), done.stderr
    return done


def counted(body, **options):
    """A tf.function of `body`, and a list that gains the arguments of each trace."""
    traces = []

    def function(*args, **kwargs):
        traces.append(args)
        return body(*args, **kwargs)

    return tf.function(function, **options), traces


@contextmanager
def padded_at_once():
    """A piece is padded from its second size on, with NaN or 99. Lists the padded runs."""

    def rows(array, axis, start, count):
        array = array.take(np.arange(start, min(start + count, array.shape[axis])), axis)
        widths = [(0, (count - n) * (at == axis)) for at, n in enumerate(array.shape)]
        return np.pad(array, widths, constant_values=99 if array.dtype.kind in "biu" else np.nan)

    def run(bucket, *arguments, run=buckets.Bucket.run):
        results = run(bucket, *arguments)
        runs.append(bucket)
        return results

    runs = []
    replaced = {
        "FORETOLD": 1e30,
        "_SMALL": costs.LEAST,
        "_rows": rows,
        "_rounded_up": lambda sizes: tuple(int(n) + 2 for n in sizes),
    }
    tf.config.set_engine("auto")
    with mock.patch.multiple(buckets, **replaced), mock.patch.object(buckets.Bucket, "run", run):
        yield runs
