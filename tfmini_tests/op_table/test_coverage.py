"""A public op without a row fails the suite."""

import inspect

import tfmini as tf
from docs import make_api
from tfmini_tests.op_table import record
from tfmini_tests.op_table.row import families, rows_of
from tfmini_tests.support import expect_none

# Namespaces and functions that are no ops, or that have tests of their own.
NAMESPACES = """
    autograph compat config data distribute image io keras lookup nest optimizers sparse strings
    train
""".split()  # noqa: SIM905
FUNCTIONS = """
    as_dtype constant convert_to_tensor device executing_eagerly function get_static_value
    init_scope is_tensor broadcast_static_shape custom_gradient name_scope random.set_seed as_string
    cond switch_case while_loop map_fn scan print numpy_function py_function control_dependencies
    group no_op gradients explain nn.compute_average_loss
""".split()  # noqa: SIM905


def test_every_public_op_has_a_row():
    rows = [row for family in families() for row in rows_of(family)]
    covered = {row.function(tf) for row in rows}
    lacking = [
        paths[0]
        for value, paths in make_api.spellings().items()
        if not inspect.isclass(value)
        and value not in covered
        and paths[0].split(".")[1] not in NAMESPACES
        and paths[0].removeprefix("tf.") not in FUNCTIONS
    ]
    expect_none(lacking)


def test_rows_have_distinct_names():
    names = [row.name for family in families() for row in rows_of(family)]
    assert sorted(names) == sorted(set(names))


def test_no_recorded_answer_is_left_over():
    for family in families():
        keys = {record.key(row, c) for row in rows_of(family) for c in record.fixed_calls(row)}
        assert set(record.recorded(family)) <= keys, family
