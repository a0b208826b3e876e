"""Record TensorFlow's answers, or compare tfmini with TensorFlow on random calls."""

import argparse
import collections
import faulthandler
import os
import sys

from tfmini_tests.op_table import compare, record, run
from tfmini_tests.op_table.draw import draws
from tfmini_tests.op_table.row import families, rows_of


def differences(tensorflow, row, count, seed, trace_every=5, xla_every=0):
    """Tracing costs TensorFlow ten times an eager call, so only some calls are traced."""
    modes = list(run.MODES)
    for number, call in enumerate(draws(row, count, seed)):
        turn, rest = divmod(number, trace_every)
        traced = () if rest else (modes[turn % len(modes)],)
        yield from compare.from_tensorflow(row, call, run.answer(tensorflow, row, call, traced))
        if traced:
            yield from compare.when_traced(row, call, traced)
            yield from compare.from_finite_differences(row, call)
        if xla_every and number % xla_every == 0:
            yield from compare.when_compiled(row, call)


def main():
    parser = argparse.ArgumentParser("python -m tfmini_tests.op_table", description=__doc__)
    parser.add_argument("command", choices=["record", "compare"])
    parser.add_argument("names", nargs="*", help="families, or ops to compare; by default all")
    parser.add_argument("--draws", type=int, default=100, help="calls of each op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trace-every", type=int, default=5, help="trace one call in this many")
    parser.add_argument("--xla-every", type=int, default=0, help="compile one call in this many")
    parser.add_argument("--show", type=int, default=2, help="examples of each kind of difference")
    options = parser.parse_intermixed_args()
    names = options.names or families()
    rows = [row for name in names if name in families() for row in rows_of(name)]
    for name in [name for name in names if name not in families()]:
        named = [row for family in families() for row in rows_of(family) if row.name == name]
        if not named or options.command == "record":
            parser.error(f"{name} is none of the families {', '.join(families())}")
        rows += named

    # TensorFlow's C++ side logs every invalid call, whatever its log level. Keep Python's stderr.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    faulthandler.enable()
    # Only some processors get oneDNN's kernels, which raise other errors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    if options.command == "record":
        for family in names:
            record.record(tensorflow, family)
        return 0
    total = 0
    for row in rows:
        groups = collections.defaultdict(list)
        sampling = options.draws, options.seed, options.trace_every, options.xla_every
        for difference in differences(tensorflow, row, *sampling):
            groups[difference.kind].append(difference)
        for kind, found in groups.items():
            total += len(found)
            print(f"\n== {row.name}: {kind}, {len(found)} times")
            shortest = sorted(found, key=lambda difference: len(repr(difference.call)))
            print(*shortest[: options.show], sep="\n", flush=True)
    print(f"\n{total} differences in {len(rows) * options.draws} calls of {len(rows)} ops")
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
