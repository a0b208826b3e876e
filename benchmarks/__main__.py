"""Time every row, or those whose names hold one of the given words, and print a table.

A module `*_rows.py` here lists its ROWS. It may also have `notes()`, which gives further figures
as lines of text, and a `MEAN` target for the geometric mean of its rows.
"""

from __future__ import annotations

import argparse
import importlib
import os
import statistics
from pathlib import Path

from benchmarks.harness import Reported, Row, Timing, duration, measure

PEERS = ("TensorFlow", "JAX")


def _share(ratio: float | None, target: float | None) -> str:
    if ratio is None:
        return ""
    text = f"{ratio:.2f}" if ratio >= 0.095 else f"{ratio:.2g}"
    return (
        text
        if target is None
        else f"{'**' * (ratio > target)}{text}{'**' * (ratio > target)} ({target})"
    )


def _line(row: Row | Reported, timing: Timing) -> str:
    shares = map(_share, map(timing.ratio, PEERS), (row.of_tensorflow, row.of_jax))
    firsts = " / ".join(map(duration, timing.first.values()))
    return f"| {' | '.join([row.name, duration(timing.steady['tfmini']), *shares, firsts])} |"


def _chart(measured: list[tuple[Row | Reported, Timing]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.3 * len(measured)), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(PEERS, "os"):
        points = [(t.ratio(peer), -i) for i, (_, t) in enumerate(measured) if t.ratio(peer)]
        axes.scatter(*zip(*points), marker=marker, label=f"of {peer}'s time")
    axes.axvline(1, color="gray")
    axes.set_yticks(range(0, -len(measured), -1), [row.name for row, _ in measured])
    axes.set(xscale="log", xlabel="tfmini's time as a share of the peer's: left is faster")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this image file")
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    paths = sorted(Path(__file__).parent.glob("*_rows.py"))
    modules = [importlib.import_module(f"benchmarks.{path.stem}") for path in paths]
    print(
        "| work | tfmini | of TensorFlow's (target) | of JAX's (target) "
        "| first call: tfmini / TensorFlow / JAX |"
    )
    print("|---|---|---|---|---|")
    measured = []
    for row in (row for module in modules for row in module.ROWS):
        if not options.words or any(word in row.name for word in options.words):
            measured.append((row, measure(row)))
            print(_line(*measured[-1]), flush=True)
    for module in modules:
        ratios = [t.ratio("TensorFlow") or 0 for row, t in measured if row in module.ROWS]
        if ratios and hasattr(module, "MEAN"):
            mean = _share(statistics.geometric_mean(ratios), module.MEAN)
            rows = module.__name__.split(".")[1].replace("_", " ")
            print(f"| geometric mean of {len(ratios)} {rows} | | {mean} | | |")
    for module in modules:
        if hasattr(module, "notes") and (not options.words or "notes" in options.words):
            print("", *module.notes(), sep="\n")
    if options.chart:
        _chart([each for each in measured if not each[0].name.startswith("op: ")], options.chart)


if __name__ == "__main__":
    main()
