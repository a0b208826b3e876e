"""AutoGraph: what it does not convert, and what it says of mistakes."""

import itertools
import traceback

import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting


@pytest.fixture(autouse=True)
def _on_numpy():
    with setting(device=HOST):
        yield


def catches(x, flag):
    try:
        raise KeyError
    except KeyError as error:
        del error
    return x if flag else -x


def matches(x, flag):
    match 1:
        case 1:
            return x if flag else -x


def for_else(x, flag):
    for _ in range(1):
        pass
    else:
        if flag:
            return x


def generates(x, flag):
    def items():
        if flag:
            yield x

    return next(items())


def annotates(x, flag):
    if flag:
        y: tf.Tensor = x
    return y


def walrus_loop(x, flag):
    items = [0, x]
    while (y := items.pop()) is not None:
        if flag:
            return y


def reads_locals(x, flag):
    return locals()["x"] if flag else None


@tf.autograph.experimental.do_not_convert
def marked(x, flag):
    return x if flag else -x


@pytest.mark.parametrize(
    ("function", "construct"),
    [
        (catches, "except ... as error"),
        (matches, "match"),
        (for_else, "for/else"),
        (generates, "generator"),
        (annotates, "annotated assignment"),
        (walrus_loop, "walrus"),
        (reads_locals, "locals"),
        (marked, "do_not_convert"),
        (eval("lambda x, flag: x if flag else -x"), "source code"),
    ],
)
def test_what_is_not_converted_fails_only_on_a_tensor(function, construct):
    traced = tf.function(function)
    assert int(traced(tf.constant(2), True)) == 2
    with pytest.raises(TypeError, match=f"because .*{construct}.*tf.cond or tf.while_loop"):
        traced(tf.constant(2), tf.constant(True))


def test_callees_of_an_unconverted_function_are_converted():
    def callee(x):
        return x if x[0] > 0 else -x

    def caller(x):
        match 1:
            case 1:
                return callee(x)

    assert tf.function(caller)(tf.constant([-1.0])).numpy() == [1.0]


def one_branch(x):
    if x > 0:
        y = x
    return y


def one_return(x):
    if x > 0:
        return x


def two_dtypes(x):
    y = 1.5 if x > 0 else x
    return y


def no_step(x):
    for i in tf.range(x - 1):
        y = i
    return y


def changes_dtype(x):
    s = 0
    for _ in tf.range(x):
        s = tf.cast(s, tf.float32)
    return s


def endless(x):
    for i in itertools.count():
        if x < i:
            break


def appends(x):
    found = []
    for i in tf.range(x):
        found.append(i)
    return found


def vector_condition(x):
    return 1 if tf.stack([x, x]) > 0 else 2


def late_options(x):
    for _ in tf.range(x):
        x += 1
        tf.autograph.experimental.set_loop_options(maximum_iterations=1)


def asserts(x):
    assert x


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (one_branch, ValueError, "`y` must also be given a value in the `else` branch"),
        (one_return, ValueError, "returned value must have the same structure"),
        (two_dtypes, TypeError, "float32 against int32"),
        (no_step, tf.errors.InvalidArgumentError, "`y` has no value"),
        (changes_dtype, TypeError, "`s` enters the loop as int32"),
        (endless, TypeError, "may never end"),
        (appends, TypeError, "out of scope"),
        (vector_condition, ValueError, "tf.reduce_any"),
        (late_options, ValueError, "first statement"),
        (asserts, TypeError, "Python bool"),
    ],
)
def test_mistakes(function, kind, words):
    with pytest.raises(kind, match=words):
        tf.function(function)(tf.constant(1))


def test_tracebacks_show_the_users_lines():
    def fails(x):
        for a in x:
            if a > 0:
                x = tf.reshape(x, [7])
        return x

    with pytest.raises(ValueError) as caught:
        tf.function(fails)(tf.ones([2]))
    lines = [f.line for f in traceback.extract_tb(caught.tb) if f.filename == __file__]
    assert lines[1:] == ["for a in x:", "if a > 0:", "x = tf.reshape(x, [7])"]
