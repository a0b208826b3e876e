"""The tests that every row of the table takes."""

import os
import zlib

import pytest

import tfmini as tf
from tfmini_tests.op_table import compare, record, run
from tfmini_tests.op_table.__main__ import differences
from tfmini_tests.op_table.draw import draws
from tfmini_tests.op_table.row import families, rows_of
from tfmini_tests.support import expect_none, on_numpy

FAMILY = {row: family for family in families() for row in rows_of(family)}
each_row = pytest.mark.parametrize("row", FAMILY, ids=lambda row: f"{FAMILY[row]}-{row.name}")
# The sweeps that compile many programs for a row take an eighth of them, or with ALL_ROWS=1 all.
_EVERY = 1 if os.environ.get("ALL_ROWS") else 8
_SOME = [row for row in FAMILY if zlib.crc32(row.name.encode()) % _EVERY == 0]
some_rows = pytest.mark.parametrize("row", _SOME, ids=lambda row: row.name)
# Ties make a matrix nearly singular, which magnifies rounding, and a sequence unsorted. A remainder
# is exact, and may be a denormal.
ILL_POSED = {f"linalg.{name}": ["gradient value"] for name in ("det", "lstsq", "qr", "svd")} | {
    "linalg.expm": ["value", "gradient value"],
    "searchsorted": ["value"],
    "math.bessel_i1": ["gradient value"],  # a difference of two overflows
    "math.floormod": ["denormal"],
}


def succeeds(row, call):
    with on_numpy():
        return not isinstance(run.attempt(run.eager, tf, row, call), run.Failure)


@each_row
def test_gives_tensorflows_recorded_answers(row):
    answers = record.recorded(FAMILY[row])
    for call in record.fixed_calls(row):
        if record.key(row, call) not in answers:
            pytest.fail(f"Run `python -m tfmini_tests.op_table record {FAMILY[row]}`.")
        expect_none(compare.from_tensorflow(row, call, answers[record.key(row, call)]))


@each_row
def test_samples_succeed_and_bad_inputs_fail(row):
    assert [call for call in row.samples if not succeeds(row, call)] == []
    assert [call for call in row.bad if succeeds(row, call)] == []
    assert any(succeeds(row, call) for call in draws(row, 20))


@each_row
def test_traced_runs_agree_and_static_shapes_hold(row):
    for call in [*row.samples, *row.bad, *draws(row, row.draws)]:
        expect_none(compare.when_traced(row, call))


@each_row
def test_xla_agrees_with_numpy(row):
    tf.config.set_engine("xla")
    call = next(call for call in [*row.samples, *draws(row, 20)] if succeeds(row, call))
    expect_none(compare.when_compiled(row, call))


@pytest.mark.slow
@some_rows
def test_the_engines_agree_at_the_edges(row):
    tf.config.set_engine("xla")
    call = next(call for call in [*row.samples, *draws(row, 20)] if succeeds(row, call))
    found = compare.at_the_edges(row, call, 40)
    expect_none(d for d in found if d.kind not in ILL_POSED.get(row.name, ()))


@pytest.mark.slow
@some_rows
def test_padding_never_shows(row):
    for call in [*row.samples[:3], *draws(row, 2)]:
        found = compare.when_padded(row, call)
        # Rounding decides the gradient of a deviation of zero.
        expect_none(d for d in found if (row.name, d.kind) != ("math.reduce_std/ragged", "value"))


@each_row
def test_gradients_match_finite_differences(row):
    for call in [*row.samples, *draws(row, row.draws)]:
        expect_none(compare.from_finite_differences(row, call))


@each_row
def test_gradients_survive_recomputation(row):
    for call in row.samples[:1] or draws(row, 1):
        expect_none(compare.when_recomputed(row, call))


@each_row
def test_random_calls_agree_with_tensorflow(row):
    expect_none(differences(pytest.importorskip("tensorflow"), row, 2 * row.draws, seed=1))


@pytest.mark.slow
@some_rows
def test_a_symbolic_batch_gives_the_same_or_a_clear_error(row):
    for call in [*row.samples[:2], *draws(row, 1)]:
        found = compare.when_symbolic(row, call)
        clear = {"OpError", "NotImplementedError"}  # JAX has no FFT of a symbolic length
        expect_none(d for d in found if d.kind != "refused" or clear.isdisjoint(d.ours.classes))
