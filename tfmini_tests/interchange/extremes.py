"""Send long and extreme calls of the op table out through a SavedModel, in every dtype.

    python -m tfmini_tests.interchange.extremes [FAMILY or ROW ...] [--seed N]

Under TensorFlow, an export must give tfmini's answer. Where the op itself differs between the two,
it may give TensorFlow's instead. Otherwise saving must refuse it.
"""

import argparse
import collections
import math
import re
import tempfile

import ml_dtypes
import numpy as np

import tfmini
from tfmini_tests.op_table import compare, run
from tfmini_tests.op_table.draw import ANY, COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, Draw
from tfmini_tests.op_table.row import const, dtype_name, families, rows_of
from tfmini_tests.op_table.run import Failure, attempt
from tfmini_tests.support import on_numpy

LONG = 40  # past the sizes that sorts and vector units treat apart
WIDE = ("float64", "int64", "uint64")
PLAIN = ("float32", "float64", "int32", "bool", "string")
# Extreme floats in long sums cancel or overflow as their order has it, and a pool drops NaN.
SUMMING = re.compile(r"conv|pool|resize|ssim|^signal|linalg.(eig|svd|qr|sqrtm|pinv|lstsq|expm)")
# Tiling leaves these no one answer: a singular matrix, or equal scores in several classes.
AMBIGUOUS = re.compile(r"linalg.(eig|svd|qr|sqrtm|pinv|lstsq)|combined_non_max")


class Typed(Draw):
    """Draws one dtype wherever a row has a choice, and in the place of float32."""

    def __init__(self, seed, only):
        super().__init__(seed)
        self.only = only

    def dtype(self, names=ANY, wrong=0):
        return self.only if len(names) > 2 else self.choice(names)

    def tensor(self, dtype="float32", *args, **kwargs):
        return super().tensor(self.only if dtype == "float32" else dtype, *args, **kwargs)


class Extreme(Typed):
    """Half the elements are at their dtype's edges. Integers with bounds are sizes or places."""

    def _element(self, dtype, low, high, special):
        edges = []
        if dtype in COMPLEX:  # no two libraries agree on complex infinities
            low, high = -3 if low is None else low, 3 if high is None else high
        if dtype in FLOAT and self.only not in INTEGER:
            info = ml_dtypes.finfo(dtype)
            most, least = float(info.max), float(info.tiny)
            edges = [0.0, 4 * least, least**0.4, 1 + float(info.eps), most**0.4, most, math.inf]
            edges += [-x for x in edges] + [math.nan] * 2
            edges = [x for x in edges if not (low is not None and x < low)]
            edges = [x for x in edges if not (high is not None and x > high)]
        elif dtype in INTEGER and low is high is None:
            info = np.iinfo(dtype)
            edges = [info.min, info.min + 1, 2**24 + 1, 2**53 + 1, 2**63 + 1, info.max]
            edges = [min(x, info.max - 1) for x in edges] + [info.max]
        if edges and self.chance():
            return self.choice(edges)
        return super()._element(dtype, low, high, special)


def lengthened(call, r):
    """The call with all its axes of one size tiled, which makes ties and duplicates too."""
    size = r.choice([n for x in call.arrays for n in x.shape if n] or [1])

    def tiled(x):
        if not isinstance(x, np.ndarray) or not x.ndim:
            return x
        axes = [axis for axis, n in enumerate(x.shape) if n == size][:2]
        return np.tile(x, [LONG // size + 1 if axis in axes else 1 for axis in range(x.ndim)])

    return call.map(tiled)


def _outcome(tf, row, call, slopes, tensors):
    """The results, and the gradients of any `slopes`, the results that they are taken at."""
    found = run._backward(tf, row, call, tensors, slopes) if slopes else []
    gradients = [tf.convert_to_tensor(g) for g in found if g is not None]
    return run._apply(tf, row, call, tensors) + gradients


def _tensors(tf, call):
    return [run._tensor(tf, x) for x in call.arrays]


def _direct(tf, row, call, slopes=()):
    return [run._numpy(x) for x in _outcome(tf, row, call, slopes, _tensors(tf, call))]


def _is_modest(row, call):
    """Whether the results fit in memory: a long or huge operand may be a size."""
    known = call.map(lambda x: const(x) if isinstance(x, np.ndarray) else x)
    traced = attempt(run.trace, tfmini, row, known, "known")
    shapes = [[2**31]] if isinstance(traced, Failure) else filter(None, traced[0])
    return all(len(shape) < 9 and math.prod(filter(None, shape)) < 2**20 for shape in shapes)


def _plans(row, dtypes):
    """The kind of Draw, its dtype, and whether to lengthen the call."""
    plans = [(Typed, name, True) for name in PLAIN]
    if not row.random:
        plans += [(Extreme, name, False) for name in NUMBER]
        plans += [(Extreme, name, True) for name in ("float32", *WIDE)]
    for kind, name, long in plans:
        if name in dtypes:
            tame = (name not in INTEGER or "resize" in row.name) and SUMMING.search(row.name)
            yield Typed if tame else kind, name, long and not AMBIGUOUS.search(row.name)


def _cases(row, seed, dtypes):
    """Calls that tfmini takes, each with its `slopes` and its outcome."""
    seen = set()
    for number, (kind, name, long) in enumerate(_plans(row, dtypes)):
        for tries in range(4):
            r = kind(f"{row.name} {seed} {number} {tries}", name)
            call = attempt(row.draw, r)
            if isinstance(call, Failure) or not any(x.size for x in call.arrays):
                continue
            call = lengthened(call, r) if long else call
            key = kind, long, name in WIDE and name, *map(dtype_name, call.arrays)
            results = (
                key not in seen and _is_modest(row, call) and attempt(_direct, tfmini, row, call)
            )
            if results and not isinstance(results, Failure):
                alike = name in INEXACT and name in map(dtype_name, results)
                slopes = results if kind is Typed and long and alike and not row.random else ()
                if not isinstance(found := attempt(_direct, tfmini, row, call, slopes), Failure):
                    seen.add(key)
                    yield call, slopes, found
                    break


def _exported(tensorflow, row, cases):
    """The outcome of each case under TensorFlow, or its Failure. They share a model if they can."""

    def outcomes(groups):
        return [_outcome(tfmini, row, *case[:2], xs) for case, xs in zip(cases, groups)]

    def trip():
        specs = [
            [tfmini.TensorSpec([None] * x.ndim, dtype_name(x)) for x in call.arrays]
            for call, *_ in cases
        ]
        module = tfmini.Module()
        module.f = tfmini.function(outcomes, [specs], autograph=False)
        with tempfile.TemporaryDirectory() as folder:
            tfmini.saved_model.save(module, folder, {})
            loaded = tensorflow.saved_model.load(folder)
            found = loaded.f([_tensors(tensorflow, call) for call, *_ in cases])
        return [[*map(run._numpy, each)] for each in found]

    found = attempt(trip)
    if not isinstance(found, Failure):
        return found
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return (
        [x for half in halves for x in _exported(tensorflow, row, half)] if cases[1:] else [found]
    )


def _difference(row, found, expected):
    for kind, _, x, y in compare._arrays(row, "", found, expected):
        if kind == "value":
            rounding = compare._ROUNDING.get(dtype_name(x))
            pairs = zip(x.reshape(-1, 1), y.reshape(-1, 1))
            x, y = next((p for p in pairs if not compare._close(row, *p, rounding)), (x, y))
        return f"{kind}: {x!r:.500} against {y!r:.100}"
    return None


def verdicts(tensorflow, row, seed=0, dtypes=ANY):
    """For each call: "exact", "refused", "TensorFlow's" or "wrong", and what differs."""
    with on_numpy(), np.errstate(all="ignore"):
        cases = [*_cases(row, seed, dtypes)]
        for (call, slopes, expected), found in zip(
            cases, cases and _exported(tensorflow, row, cases)
        ):
            if not (difference := _difference(row, found, expected)):
                yield "exact", ""
                continue
            if isinstance(found, Failure) and "Unwritable" in found.classes:
                verdict = "refused"
            else:
                theirs = attempt(_direct, tensorflow, row, call, slopes)
                alike = type(theirs) is type(found) and not _difference(row, found, theirs)
                verdict = "TensorFlow's" if alike else "wrong"
            shapes = " ".join(f"{dtype_name(x)}{list(x.shape)}" for x in call.arrays)
            yield verdict, f"{row.name} of {shapes}: {difference}\n    {call!r:.300}"


def main():
    import tensorflow

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    given, counts = parser.parse_args(), collections.Counter()
    for family in families():
        for row in rows_of(family):
            if not given.names or {family, row.name} & set(given.names):
                for verdict, text in verdicts(tensorflow, row, given.seed):
                    counts[verdict] += 1
                    if text:
                        print(f"{verdict}: {text}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
