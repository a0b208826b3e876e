"""Find differences: between tfmini and TensorFlow, and between tfmini's own ways to run a call."""

import functools
import math
from typing import Any, NamedTuple
from unittest import mock

import jax
import ml_dtypes
import numpy as np

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._graph import replay
from tfmini_tests.op_table import run
from tfmini_tests.op_table.draw import FLOAT, INEXACT, Draw
from tfmini_tests.op_table.row import Call, array, dtype_name
from tfmini_tests.op_table.run import Failure, Sparse, attempt
from tfmini_tests.support import padded_at_once

_ROUNDING = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 2e-5, "complex64": 2e-5}
_ROUNDING |= {"float64": 1e-10, "complex128": 1e-10}
# One `except` clause must catch a mistake in every mode.
_ERRORS = {"OpError", "TypeError", "ValueError"}


class Difference(NamedTuple):
    """`ours` is not `expected`, which is TensorFlow's answer, or else tfmini's eager one.

    kind: "value", "dtype", "shape" or "count" of the results, and the same after "gradient ";
        "refused" if only tfmini fails; "accepted" if only the other does; "extra dtype" if that is
        because TensorFlow's op does not list the dtype; "error class"; "gradient refused";
        "gradient form" (None, dense or sparse); "static vague"; "static wrong".
    mode: "eager" against TensorFlow; a mode of tracing (run.MODES); "xla"; "recomputed";
        "finite differences"; or the call with edges among its numbers.
    """

    kind: str
    mode: str
    call: Call
    ours: Any
    expected: Any

    def __str__(self):
        ours, expected = (" ".join(repr(x).split())[:600] for x in (self.ours, self.expected))
        head = f"{self.kind} ({self.mode}): {repr(self.call)[:1200]}"
        return f"{head}\n    tfmini:   {ours}\n    expected: {expected}"


def unexcused(finder):
    """Make a generator of (kind, mode, ours, expected) give the row's undeclared Differences."""

    @functools.wraps(finder)
    def differences(row, call, *args):
        with setting(device=HOST), np.errstate(all="ignore"):
            found = [Difference(k, m, call, *sides) for k, m, *sides in finder(row, call, *args)]
        return [d for d in found if not any(excuses(d) for excuses in row.differs.values())]

    return differences


def _close(row, ours, expected, rounding):
    if rounding is None:
        return np.array_equal(ours, expected)
    ours, expected = ours.astype(complex), expected.astype(complex)
    # A sum that cancels has the error of its largest terms.
    scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=1), 100)
    bound = rounding * row.tolerance
    return np.allclose(ours, expected, rtol=bound, atol=bound * scale, equal_nan=True)


def _arrays(row, mode, ours, expected, prefix=""):
    if isinstance(ours, Failure) or isinstance(expected, Failure):
        if not isinstance(expected, Failure):
            yield prefix + "refused", mode, ours, expected
        elif not isinstance(ours, Failure):
            yield prefix + "accepted", mode, ours, expected
        elif not set(ours.classes) & set(expected.classes) & _ERRORS:
            yield "error class", mode, ours, expected
        return
    if len(ours) != len(expected):
        yield prefix + "count", mode, ours, expected
        return
    for x, y in zip(ours, expected):
        if type(x) is not type(y):
            yield prefix + "form", mode, x, y
        x, y = _dense(x), _dense(y)
        if x is None or y is None:
            continue
        if x.dtype != y.dtype:
            yield prefix + "dtype", mode, x, y
        elif x.shape != y.shape:
            yield prefix + "shape", mode, x, y
        elif not row.random and not _close(row, x, y, _ROUNDING.get(dtype_name(x))):
            yield prefix + "value", mode, x, y


def _dense(gradient):
    return gradient.dense if isinstance(gradient, Sparse) else gradient


def _present(gradients):
    return [_dense(g) for g in gradients if g is not None]


def _admits(static, shape):
    """Whether `shape`, which may itself be partly unknown, says all that `static` says."""
    if static is None or shape is None:
        return static is None
    return len(static) == len(shape) and all(a in (None, b) for a, b in zip(static, shape))


@unexcused
def from_tensorflow(row, call, theirs):
    """Values, dtypes, gradients, static shapes and errors against TensorFlow's answer."""
    ours = run.answer(tf, row, call, () if isinstance(theirs, Failure) else theirs["static"])
    if isinstance(theirs, Failure):
        if theirs.message == "no kernel":
            return  # The op lists the dtype, and tfmini is free to make good that promise.
        if not isinstance(ours, Failure):
            kind = "extra dtype" if theirs.message == "no such dtype" else "accepted"
            yield kind, "eager", ours["results"], theirs
        elif theirs.classes[0] not in ours.classes:
            yield "error class", "eager", ours, theirs
        return
    if isinstance(ours, Failure):
        yield "refused", "eager", ours, theirs["results"]
        return
    yield from _arrays(row, "eager", ours["results"], theirs["results"])
    if not isinstance(theirs["gradients"], Failure):
        yield from _arrays(row, "eager", ours["gradients"], theirs["gradients"], "gradient ")
    for mode, shapes in theirs["static"].items():
        if isinstance(shapes, Failure) or isinstance(ours["static"][mode], Failure):
            continue  # `when_traced` reports a refusal to trace
        for mine, its, result in zip(ours["static"][mode], shapes, ours["results"]):
            if _admits(its, result.shape) and not _admits(its, mine):
                yield "static vague", mode, mine, its


@unexcused
def when_traced(row, call, modes=tuple(run.MODES)):
    """Traced runs give the eager results, gradients or failure, in the shapes they promised."""
    results = attempt(run.eager, tf, row, call)
    for mode in modes:
        traced = attempt(run.trace, tf, row, call, mode)
        ours = traced if isinstance(traced, Failure) else attempt(traced[1])
        yield from _arrays(row, mode, ours, results)
        if isinstance(ours, Failure) or isinstance(results, Failure):
            continue
        for static, result in zip(traced[0], ours):
            if not _admits(static, result.shape):
                yield "static wrong", mode, static, result.shape
        if mode in ("none", "unranked") and not row.random:
            eager = attempt(run.gradients, tf, row, call, results)
            if eager and not isinstance(eager, Failure):
                ours = attempt(run.traced_gradients, tf, row, call, results, mode)
                yield from _arrays(row, mode, ours, _present(eager), "gradient ")


@unexcused
def when_compiled(row, call):
    """XLA gives NumPy's results, gradients or failure."""
    results = attempt(run.eager, tf, row, call)
    found = [] if row.random else attempt(run.gradients, tf, row, call, results)
    with setting(device=None):
        ours = attempt(lambda: run.trace(tf, row, call, "none")[1]())
        yield from _arrays(row, "xla", ours, results)
        if not isinstance(found, Failure) and _present(found):
            ours = attempt(run.traced_gradients, tf, row, call, results, "none")
            yield from _arrays(row, "xla", ours, _present(found), "gradient ")


def _edges(x, r):
    """`x` with ties, and in some calls denormals, or numbers that give some, infinities or NaN."""
    if dtype_name(x) not in FLOAT or not x.size:
        return x
    tiny = float(ml_dtypes.finfo(x.dtype).tiny)
    pool = r.choice(
        [
            [],
            [0.0, 1.0, -1.0],
            [tiny / 4, -tiny / 4, 0.0],
            [tiny * 1.5, -tiny, tiny**0.55, math.log(tiny) - 8],
            [math.inf, -math.inf],
            [math.nan],
        ]
    )
    pool, chance = [*pool, x.flat[0]], r.choice([0.15, 0.5, 1])
    return array([r.choice(pool) if r.chance(chance) else v for v in x.flat], x.dtype).reshape(
        x.shape
    )


def _denormals(x):
    if dtype_name(x) not in FLOAT[1:]:
        return np.zeros(x.shape, bool)
    return (x != 0) & (abs(x) < ml_dtypes.finfo(x.dtype).tiny)


@unexcused
def at_the_edges(row, call, count):
    """At ties, denormals, infinities and NaN, XLA gives NumPy's results and gradients."""
    results = attempt(run.eager, tf, row, call)
    if (
        row.random
        or isinstance(results, Failure)
        or not any(dtype_name(x) in FLOAT for x in call.arrays)
    ):
        return
    bodies = {"": run._apply}
    if not isinstance(attempt(run.gradients, tf, row, call, results), Failure):
        bodies["gradient "] = run.present_gradients(results)
    for prefix, body in bodies.items():
        function = tf.function(functools.partial(body, tf, row, call), autograph=False)

        def outputs(edged, function=function):
            return [run._numpy(y) for y in function([run._tensor(tf, x) for x in edged.arrays])]

        for seed in range(count):
            r = Draw(f"{row.name} {seed}")
            edged = call.map(lambda x, r=r: _edges(x, r) if isinstance(x, np.ndarray) else x)
            expected = attempt(outputs, edged)
            with setting(device=None):
                ours = attempt(outputs, edged)
            found = list(_arrays(row, "edges", ours, expected, prefix))
            given = any(_denormals(x).any() for x in edged.arrays)  # either may pass one on
            if not (found or given or isinstance(ours, Failure)):
                found = [
                    (prefix + "denormal", "edges", x, y)
                    for x, y in zip(ours, expected)
                    if (_denormals(x) != _denormals(y)).any()
                ]
            for kind, _, x, y in found[:1]:
                yield kind, edged, x, y
            if found:
                break


@unexcused
def when_padded(row, call):
    """With all axes of some size padded, the results and the gradients are the same."""
    results = attempt(run.eager, tf, row, call)
    if row.random or isinstance(results, Failure):
        return
    specs = [tf.TensorSpec([None] * x.ndim, dtype_name(x)) for x in call.arrays]
    for size in {n for x in call.arrays for n in x.shape if n > 1}:

        def both(*tensors):
            found = run._apply(tf, row, call, tensors)
            with tf.GradientTape() as tape:
                tape.watch(sources := [x for x in tensors if x.dtype.name in FLOAT])
                targets = [
                    tf.sin(y) for y in run._apply(tf, row, call, tensors) if y.dtype.name in FLOAT
                ]
            slopes = attempt(tape.gradient, targets, sources) if targets and sources else []
            return found + [tf.convert_to_tensor(g) for g in slopes if tf.is_tensor(g)]

        function = tf.function(both, specs, autograph=False)

        def outputs(arrays, function=function):
            return [run._numpy(y) for y in function(*[run._tensor(tf, x) for x in arrays])]

        expected = attempt(outputs, call.arrays)
        with padded_at_once() as runs, setting(device=None):
            attempt(
                outputs, [x[*[slice(n - (n == size)) for n in x.shape], ...] for x in call.arrays]
            )
            ours = attempt(outputs, call.arrays)
        yield from _arrays(row, f"{size} padded {len(runs)} times", ours, expected)


def _widened(x):
    if not isinstance(x, np.ndarray) or dtype_name(x) not in INEXACT:
        return x
    return x.astype("complex128" if x.dtype.kind == "c" else "float64")


@unexcused
def when_recomputed(row, call):
    """A tape around a call gives the eager gradients, even if the backward pass rounds otherwise.

    That pass takes costly results from the forward one, and computes the rest in another program.
    """

    def nudged(graph, inputs, saved=None, replay=replay.replay):
        inputs = [x * (1 + 1e-14) if x.dtype == tf.float64 else x for x in inputs]
        return replay(graph, inputs, saved)

    wide = call.map(_widened)
    results = attempt(run.eager, tf, row, wide)
    found = [] if row.random else attempt(run.gradients, tf, row, wide, results)
    if found and not isinstance(found, Failure):
        with mock.patch.object(replay, "replay", nudged):
            ours = attempt(run.gradients_around_a_call, tf, row, wide, results)
        yield from _arrays(row, "recomputed", ours, _present(found), "gradient ")


@unexcused
def from_finite_differences(row, call, step=1e-6):
    """In double precision, each gradient gives the slope along a random direction."""
    wide = call.map(_widened)
    arrays, results = wide.arrays, attempt(run.eager, tf, row, wide)
    if (
        row.random
        or isinstance(results, Failure)
        or any(_widened(y).dtype != y.dtype for y in results)
        or any((abs(y[np.isfinite(y)]) > 1e8).any() for y in results if dtype_name(y) in INEXACT)
    ):
        return
    found = attempt(run.gradients, tf, row, wide, results)
    if isinstance(found, Failure):
        if "LookupError" not in found.classes:
            yield "gradient refused", "finite differences", found, None
        return

    def loss(position, change):
        moved = [array(x + change, x.dtype) if i == position else x for i, x in enumerate(arrays)]
        ys = [y for y in run.eager(tf, row, wide, moved) if dtype_name(y) in INEXACT]
        return sum(np.vdot(run.upstream(y), y).real for y in ys)

    positions = [i for i, x in enumerate(arrays) if dtype_name(x) in INEXACT]
    for position, gradient in zip(positions, map(_dense, found)):
        x = arrays[position]
        if gradient is None or not np.isfinite(x).all():
            continue
        turns = np.arange(1, x.size + 1).reshape(x.shape) * 2.4
        direction = np.exp(1j * turns) if x.dtype.kind == "c" else np.cos(turns)
        steps = np.array([-1, 0, 0.5, 1]) * step
        losses = [attempt(loss, position, each * direction) for each in steps]
        if any(isinstance(value, Failure) for value in losses):
            continue
        slopes = np.diff(losses) / np.diff(steps)
        expected = (losses[-1] - losses[0]) / (2 * step)
        bound = 1e-4 * (1 + abs(expected))
        if not np.ptp(slopes) < bound or abs(losses[1]) > 1e4:
            continue  # a kink, a pole, or a loss whose rounding hides the slope
        slope = np.vdot(gradient, direction).real if gradient.shape == x.shape else np.nan
        if not abs(slope - expected) < bound * row.tolerance:
            yield "gradient value", "finite differences", slope, expected


@unexcused
def when_symbolic(row, call):
    """Exported from tf.to_jax with a symbol for the first size, it gives the same results."""
    results = attempt(run.eager, tf, row, call)
    first = next((len(x) for x in call.arrays if x.ndim), 0)
    if isinstance(results, Failure) or first < 2:
        return
    specs = [
        tf.TensorSpec(
            ["batch", *x.shape[1:]] if x.shape[:1] == (first,) else x.shape, dtype_name(x)
        )
        for x in call.arrays
    ]

    def exported():
        function = tf.function(lambda *xs: run._apply(tf, row, call, xs), autograph=False)
        apply, state = tf.to_jax(function, *specs)
        with jax.enable_x64(True):
            module = jax.export.export(jax.jit(apply))(state, *apply.specs)
            return [*map(np.asarray, module.call(state, *call.arrays)[0])]

    with setting(device=None):
        yield from _arrays(row, "symbolic", attempt(exported), results)
