"""Send rows of the op table through a SavedModel, and compare with the writer's own answers.

    python -m tfmini_tests.interchange.rows {out,in} [FAMILY or ROW ...] [--draws N] [--mode MODE]

"out" has tfmini save and TensorFlow load, and "in" the reverse. Gradients are compared too.
"""

import argparse
import tempfile

import numpy as np

import tfmini
from tfmini_tests.op_table import run
from tfmini_tests.op_table.draw import INEXACT, Draw
from tfmini_tests.op_table.row import dtype_name, families, rows_of
from tfmini_tests.support import on_numpy


def calls(row, draws):
    return [*row.samples, *(row.draw(Draw(f"{row.name} {seed}")) for seed in range(draws))]


def _answers(tf, function, call):
    """The results, and the gradients that are not None."""
    tensors = [run._tensor(tf, x) for x in call.arrays]
    results = [run._numpy(x) for x in function(*tensors)]

    def gradients():
        found = run._backward(tf, None, call, tensors, results, lambda *_: function(*tensors))
        return [None if g is None else run._numpy(tf.convert_to_tensor(g)) for g in found]

    return results, run.attempt(gradients)


def _differ(ours, theirs, row, loosest):
    for a, b in zip(ours, theirs, strict=True):
        if a is None or b is None:
            continue
        if a.dtype != b.dtype or a.shape != b.shape:
            return f"{a.dtype}{a.shape} against {b.dtype}{b.shape}"
        if row.random:
            continue
        if dtype_name(a) not in INEXACT:
            same = np.array_equal(a, b)
        else:
            a, b = (x.astype(np.complex128) for x in (a, b))
            scale = np.abs(a[np.isfinite(a)]).max(initial=1)
            same = np.allclose(a, b, 0, loosest * row.tolerance * scale, equal_nan=True)
        if not same:
            return f"{a.ravel()[:6]} against {b.ravel()[:6]}"
    return None


def _agreed(tensorflow, row, call):
    """The tolerance, and whether gradients agree, for a call that runs alike in both directly."""
    results = [run.attempt(run.eager, tf, row, call) for tf in (tfmini, tensorflow)]
    if any(isinstance(each, run.Failure) for each in results) or len(set(map(len, results))) > 1:
        return None
    halves = any(
        "16" in x.dtype.name and dtype_name(x) in INEXACT for x in call.arrays + results[0]
    )
    loosest = 5e-2 if halves else 1e-4
    if _differ(*results, row, loosest):
        return None
    slopes = [run.attempt(run.gradients, tf, row, call, results[0]) for tf in (tfmini, tensorflow)]
    if row.random or any(isinstance(each, run.Failure) for each in slopes):
        return loosest, False
    slopes = [[getattr(g, "dense", g) for g in each] for each in slopes]
    return loosest, not _differ(*slopes, row, loosest)


def _traced(tf, row, call, mode):
    specs = [tf.TensorSpec(run.MODES[mode](x.shape), dtype_name(x)) for x in call.arrays]
    return tf.function(lambda *xs: run._apply(tf, row, call, xs), specs, autograph=False)


def _fails_alone(tensorflow, row, call, mode):
    """Whether TensorFlow cannot trace or differentiate the call for such sizes, with no file."""
    found = run.attempt(_answers, tensorflow, _traced(tensorflow, row, call, mode), call)
    return isinstance(found, run.Failure) or isinstance(found[1], run.Failure)


def faults(tensorflow, direction, row, draws, mode):
    """What goes wrong with a row's calls, which share one model. Also how many were sent."""
    writer, reader = (tfmini, tensorflow)[:: 1 if direction == "out" else -1]
    module, sent, found = writer.Module(), {}, []
    for number, call in enumerate(calls(row, draws)):
        function = _traced(writer, row, call, mode)
        if agreed := _agreed(tensorflow, row, call):
            expected = run.attempt(_answers, writer, function, call)
            if not isinstance(expected, run.Failure):
                sent[f"f{number}"] = call, expected, *agreed
                setattr(module, f"f{number}", function)
    with tempfile.TemporaryDirectory() as folder:
        loaded = run.attempt(
            lambda: writer.saved_model.save(module, folder, {}) or reader.saved_model.load(folder)
        )
        if isinstance(loaded, run.Failure):
            excused = any(_fails_alone(tensorflow, row, each[0], mode) for each in sent.values())
            return [] if excused else [f"{row.name}: {loaded.message}"], len(sent)
        for name, (call, expected, loosest, slopes) in sent.items():
            got = run.attempt(_answers, reader, getattr(loaded, name, None), call)
            fault = (
                got.message
                if isinstance(got, run.Failure)
                else _differ(expected[0], got[0], row, loosest)
            )
            if not fault and slopes and not isinstance(expected[1], run.Failure):
                fault = (
                    got[1].message
                    if isinstance(got[1], run.Failure)
                    else _differ(expected[1], got[1], row, loosest)
                )
                fault = fault and f"gradient: {fault}"
            if fault and not (direction == "out" and _fails_alone(tensorflow, row, call, mode)):
                found.append(f"{row.name}: {fault}\n    {str(call)[:200]}")
    return found, len(sent)


def main():
    import tensorflow

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("direction", choices=["out", "in"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--mode", choices=run.MODES, default="none")
    given, total, failed = parser.parse_args(), 0, 0
    for family in families():
        for row in rows_of(family):
            if not given.names or {family, row.name} & set(given.names):
                found, count = faults(tensorflow, given.direction, row, given.draws, given.mode)
                total, failed = total + count, failed + len(found)
                print(*found[:2], sep="\n", end="\n" * bool(found), flush=True)
    print(f"{total} calls, {failed} faults")


if __name__ == "__main__":
    with on_numpy():
        main()
