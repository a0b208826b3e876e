"""Assertions: what they say, when they raise, and what they leave undone."""

import numpy as np
import pytest

import tfmini as tf
from tfmini.errors import InvalidArgumentError

debugging = tf.debugging
FAILURES = [
    (
        lambda x: debugging.assert_equal(x, 1.0, message="Look"),
        "Look: Condition x == y did not hold element-wise at [1]: x is -2.5 and y is 1.0.",
    ),
    (lambda x: debugging.assert_positive(x[1]), "Condition x > 0 did not hold: x is -2.5."),
    (lambda x: debugging.assert_near(x, 1.0, atol=3.0), "at [1]: x is -2.5 and y is 1.0."),
    (
        lambda x: debugging.check_numerics(tf.sqrt(x), "roots"),
        "roots: Tensor had NaN values: `tensor`[1] is nan.",
    ),
    (
        lambda x: tf.Assert(x[1] > 0, ["Look:", x, tf.constant("and"), tf.size(x), x[0] > 0], 2),
        "Look: [1.0 -2.5 ...] and 3 True",
    ),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("assertion", "words"), FAILURES)
def test_a_failure_shows_the_value_unless_checks_are_off(assertion, words, compiled):
    def checked(x):
        assertion(x * 1)
        return x + 1

    run = tf.function(checked, jit_compile=True, autograph=False) if compiled else checked
    with pytest.raises(InvalidArgumentError) as caught:
        run(tf.constant([1.0, -2.5, 3.0]))
    assert words in str(caught.value)
    tf.config.set_runtime_checks(False)
    assert run(tf.constant([1.0, -2.5, 3.0])).numpy().tolist() == [2, -1.5, 4]


def test_assert_shows_a_bounded_part_of_large_data():
    run = tf.function(lambda x: tf.Assert(x[0] > 0, [x, x], summarize=-1), jit_compile=True)
    with pytest.raises(InvalidArgumentError, match=r"\[0 1 2 .* 15 \.\.\.\] \[\.\.\.\]"):
        run(tf.range(10_000))


def test_strings_are_compared_and_shown():
    run = tf.function(lambda x: debugging.assert_equal(x, "a"))
    run(tf.constant(["a"]))
    with pytest.raises(InvalidArgumentError, match="x is b'b' and y is b'a'"):
        run(tf.constant(["b"]))


def test_a_failed_assertion_changes_no_variable():
    total = tf.Variable(0.0)

    @tf.function
    def add(x):
        total.assign_add(x)
        debugging.assert_less(total, 5.0)

    add(tf.constant(3.0))
    with pytest.raises(InvalidArgumentError, match="x is 6.0"):
        add(tf.constant(3.0))
    assert float(total) == 3


@pytest.mark.parametrize(
    "assertion",
    [
        lambda x: debugging.assert_equal(tf.shape(x)[1], 4),
        lambda x: debugging.assert_positive([1.0, 0.0]),
        lambda x: debugging.assert_equal(x, [1.0, 2.0]),
        lambda x: debugging.assert_rank(x, 1),
        lambda x: debugging.assert_shapes([(x, ("N", "M")), (tf.ones([2]), ("M",))]),
    ],
)
def test_static_knowledge_fails_while_tracing(assertion):
    with pytest.raises(InvalidArgumentError):
        tf.function(assertion, autograph=False).get_concrete_function(tf.TensorSpec([None, 3]))


@pytest.mark.parametrize(
    ("assertion", "words"),
    [
        (lambda x: debugging.assert_equal(tf.shape(x)[0], 2), "x is 4 and y is 2"),
        (lambda x: debugging.assert_rank(x, 2), r"rank 2, but has shape \(4, 2, 1\)"),
        (lambda x: debugging.assert_shapes([(x, "*NN")]), "size 2 at axis 2, since N is that"),
        (lambda x: debugging.assert_shapes([(x, (..., tf.shape(x)[0]))]), "size 4 at axis 2"),
    ],
)
def test_unknown_shapes_are_checked_in_the_call(assertion, words):
    concrete = tf.function(assertion, autograph=False).get_concrete_function(tf.TensorSpec(None))
    concrete(tf.ones([2, 2]))
    with pytest.raises(InvalidArgumentError, match=words):
        concrete(tf.ones([4, 2, 1]))


@pytest.mark.parametrize(
    "assertion", [lambda: debugging.assert_equal(1, 2), lambda: tf.Assert(False, ["Look"])]
)
def test_an_assertion_in_a_branch_raises_only_if_that_runs(assertion):
    run = tf.function(lambda taken: tf.cond(taken, assertion, lambda: None), autograph=False)
    run(tf.constant(False))
    with pytest.raises(InvalidArgumentError):
        run(tf.constant(True))


def test_check_numerics_checks_the_gradient():
    x = tf.Variable([1.0, 0.0])
    with tf.GradientTape() as tape:
        y = tf.sqrt(debugging.check_numerics(x, "x"))
    with pytest.raises(InvalidArgumentError, match=r"x: in its gradient: Tensor had Inf.*\[1\]"):
        tape.gradient(y, x)


def test_large_data_is_checked_on_the_device():
    x = np.ones([100, 100], "float32")
    x[42, 7] = -3
    with pytest.raises(InvalidArgumentError, match=r"at \[42, 7\]: x is -3.0"):
        debugging.assert_non_negative(x)


def test_in_a_session_an_assertion_runs_when_something_waits_for_it():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32)
        with tf.control_dependencies([debugging.assert_positive(x), debugging.assert_rank(x, 0)]):
            checked = tf.identity(x)
        assert session.run(x + 1, {x: -1}) == 0
        assert session.run(checked, {x: 1}) == 1
        for bad in (-1, [1]):
            with pytest.raises(InvalidArgumentError):
                session.run(checked, {x: bad})
