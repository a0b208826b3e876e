"""AutoGraph: each function must give the same answers traced as it does eagerly."""

import contextlib
import functools
import itertools

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._graph.autograph import converted

VECTORS = [[1.0, 2.0, 3.0], [-1.0, 5.0, -4.0, 0.5], [-2.0], [9.0, 8.0]]
ALIKE = []
counter = 0


@pytest.fixture(autouse=True)
def _on_numpy():
    with setting(device=HOST):
        yield


def alike(function):
    ALIKE.append(function)
    return function


def total(x):
    return tf.reduce_sum(x)


@alike
def elif_chain(x):
    if total(x) > 10:
        y = x * 2
    elif total(x) > 0:
        y = x[:1]
    else:
        y = -x
    return y


@alike
def early_returns(x):
    if total(x) > 0:
        if x[0] > 5:
            return x, 1
        y = x + 1
    else:
        y = x - 1
    return y * y, 2


@alike
def return_from_nested_loops(x):
    for a in x:
        for i in tf.range(3):
            if a * float(i) > 4:
                return {"at": i, "scaled": x * a}
    return {"at": -1, "scaled": x}


@alike
def break_and_continue(x):
    s = 0.0
    for a in x:
        if a < 0:
            continue
        if a > 4:
            break
        s += a * a
    return s


@alike
def while_true(x):
    while True:
        y = x * x + 1
        if total(y) > 100:
            break
        x = y
    return y


@alike
def while_true_with_return(x):
    while True:
        x = x * x + 1
        if total(x) > 100:
            return x


@alike
def python_loop_left_by_a_tensor(x):
    for k in [1.0, 2.0, 3.0]:
        x = x * k
        if total(x) > 10:
            break
    return x, k


@alike
def first_assigned_in_the_loop(x):
    last = None
    for i, a in enumerate(x, 1):
        scaled, last = x * a, i
    return scaled, last


@alike
def zipped(x):
    s = 0.0
    for i, (a, b, n) in enumerate(zip(x, x[1:], tf.range(2, 20, 3))):
        s += a * b * float(n + i)
    return s


@alike
def python_range_of_tensors(x):
    s = 0.0
    for i in range(len(x) - 2):
        for j in range(i, -1, -1):
            s += x[i] * x[j]
    return s


@alike
def logic(x):
    a = x[0]
    return (a > 0 and total(x) < 10) or not a > -2, 0 < a < 5 <= total(x), a if a > 0 else 0.0


@alike
def short_circuit(x):
    return x[2] if len(x) > 2 and x[2] > 0 else x[0]


@alike
def builtins(x):
    return int(x[0]), abs(x), max(x), min(x[0], 0.5), max([x[0], 1.5]), any(x > 4), all(x > 0)


class Box:
    pass


@alike
def attributes_and_items(x):
    box, state, key = Box(), {"n": 0, "h": [0.0, 1.0], "name": "kept"}, "n"
    box.s = 0.0
    for a in x:
        box.s += a
        if a > 1:
            state[key] += 1
            state["h"][-1] *= a
    return box.s, state["n"], state["h"]


@alike
def items_chosen_inside(x):
    states, flags = [0.0, 1.0], {"a": 0, "b": 0}
    for a in x:
        for k in range(2):
            states[k] = states[k] * a + 1
    if x[0] > 0:
        for name in flags:
            flags[name] = 5
    return states, flags


@alike
def kept_when_an_assignment_fails(x):
    y = 0
    if x[0] > 0:
        y = 1
    try:  # noqa: SIM105
        y = {}["a"]
    except KeyError:
        pass
    return y


@alike
def closures(x):
    scale = 1.0
    scaled = lambda: x * scale

    def bump():
        nonlocal x
        if x[0] > 0:
            x = x + 1

    if total(x) > 3:
        scale = 2.0
    bump()
    return scaled()


@alike
def closure_over_a_temporary(x):
    s = 0.0
    for a in x:
        b = a * 2
        s += tf.cond(b > 0, lambda: b if b < 5 else -b, lambda: 0.0)  # noqa: B023
    return s


@alike
def closures_that_share_a_name(x):
    s = 0.0
    for a in x[1:]:

        def step():
            return a  # noqa: B023

        s += step()
    for b in x[1:]:

        def step():
            return b * b  # noqa: B023

        s = s + tf.cond(b > 0, step, lambda: b)  # noqa: B023
    return s


@alike
def walrus_in_an_if(x):
    if (s := total(x)) > 1:
        s = s * 2
    return s


@alike
def inside_with_and_try(x):
    with tf.name_scope("a"):
        try:
            if x[0] > 5:
                return x
            y = x * 3
        except KeyError:
            y = x
        finally:
            z = 2.0
    return y * z


@alike
def tensor_array(x):
    found = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    found = found.write(0, 1.0)
    for a in x:
        if a > 0:
            found = found.write(found.size(), a * a)
    return found.stack()


@alike
def growing(x):
    i = 0
    while i < len(x):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(i, [])])
        i += 1
    y = tf.zeros([1])
    for a in x:
        tf.autograph.experimental.set_loop_options(shape_invariants=[(y, tf.TensorShape([None]))])
        if a < 0:
            continue
        y = tf.concat([y, [a]], 0)
    return y, i


@alike
def unpacked_shape(x):
    rows, columns = tf.shape(x[:, None] * tf.ones([2]))
    return rows * columns


class Base:
    def __call__(self, x, power=2):
        return x**power if x[0] > 0 else x


class Derived(Base):
    def __call__(self, x):
        self.__factor = 1.0
        if total(x) > 0:
            self.__factor = 2.0
            x = super().__call__(x)
        return self.static(x) * self.__factor

    @staticmethod
    def static(x):
        return x if x[0] < 5 else -x


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


@decorated
def keywords(x, *, k=2.0):
    text = """
  two lines"""
    return x * k if x[0] > 0 else x * len(text)


ALIKE += [Derived(), Base().__call__, functools.partial(Base(), power=3), keywords]
ALIKE += [lambda x: x if x[0] > 0 else -x, lambda x: -x if x[0] > 0 else x]
ALIKE += [(lambda k: lambda x: elif_chain(x) * k)(3.0)]


def with_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        leaves = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(function(x))]
        loss = sum(total(tf.cast(leaf, tf.float32)) for leaf in leaves)
    return [*leaves, tape.gradient(loss, x, unconnected_gradients="zero")]


@pytest.mark.parametrize("function", ALIKE, ids=lambda f: getattr(f, "__name__", "callable"))
def test_traced_is_eager(function):
    traced = tf.function(lambda x: function(x), input_signature=[tf.TensorSpec([None])])
    for x in map(tf.constant, VECTORS):
        got, want = with_gradient(traced, x), with_gradient(function, x)
        for a, b in zip(got, want, strict=True):
            np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-5)


def ordinary_python(log):
    global counter
    for i in itertools.count():
        try:
            if i % 2:
                continue
            if i > 4:
                break
        except KeyError:
            pass
        else:
            log.append(i)
        finally:
            counter += 1
    if log:
        import math as m

        unused = m.pi
        del unused
    log.append(0 < (log.append("once") or 1) < 2)
    log.append([k and "yes" for k in range(2) if not k or k > 0])
    with contextlib.suppress(NameError):
        log.append(unused)
    for _ in range(2):
        with contextlib.suppress(ZeroDivisionError):
            return 1 / 0
    return None if len(log) > 99 else log


def test_python_stays_python():
    before = counter
    assert converted(ordinary_python)([]) == ordinary_python([])
    assert counter == before + 14


def test_a_break_leaves_the_next_element_in_the_iterator():
    def some(items):
        for item in items:
            if item == 1:
                break

    items = iter(range(5))
    converted(some)(items)
    assert next(items) == 2

    @tf.function
    def take(iterator, most):
        s = tf.constant(0, tf.int64)
        for item in iterator:
            tf.autograph.experimental.set_loop_options(maximum_iterations=most)
            s += item
            if item == 2:
                break
        return s

    iterator = iter(tf.data.Dataset.range(8))
    assert [int(take(iterator, tf.constant(n))) for n in (9, 0, 2, 9)] == [3, 0, 7, 18]


def test_datasets():
    @tf.function
    def dot(data):
        s = tf.constant(0, tf.int64)
        for i, (a, b) in enumerate(zip(data, data.skip(1))):
            s += i * tf.reduce_sum(a) * tf.reduce_sum(b)
        return s

    assert int(dot(tf.data.Dataset.range(5).batch(2))) == 20


def test_builtins_take_datasets():
    @tf.function
    def summary(data, order):
        odd = filter(lambda n: n % 2 == 1, map(lambda a, b: a + b, data, data.skip(1)))
        large = data.map(lambda n: n > 1)
        endless = any(large.concatenate(tf.data.Dataset.from_tensors(True).repeat()))
        first = next(iter(odd), tf.constant(-1, tf.int64))
        return first, any(large), all(large), endless, sorted(order, reverse=True)[0]

    order = tf.constant([1, 3, 2])
    answers = [
        [int(x) for x in summary(tf.data.Dataset.range(*bounds), order)]
        for bounds in [(0, 0), (0, 4), (2, 4)]
    ]
    assert answers == [[-1, 0, 1, 1, 3], [1, 1, 0, 1, 3], [5, 1, 1, 1, 3]]


def test_shapes_may_change_in_a_loop_over_a_dataset():
    def collect(data):
        rows, total = tf.zeros([0, 2], tf.int64), tf.constant(0, tf.int64)
        for batch in data:
            rows, total = tf.concat([rows, batch], 0), total + batch[0]
        return rows, total

    data = tf.data.Dataset.range(6).batch(2, drop_remainder=True).batch(2)
    rows, total = tf.function(collect)(data)
    assert (rows.numpy().tolist(), total.numpy().tolist()) == ([[0, 1], [2, 3], [4, 5]], [4, 6])
    with pytest.raises(ValueError, match="shape_invariants"):
        tf.function(collect)(iter(data))


def test_a_loop_test_has_its_effect_once_for_each_step():
    calls = tf.Variable(0)

    @tf.function
    def run():
        steps = 0
        while calls.assign_add(1) < 4:
            steps += 1
        return steps

    assert (int(run()), int(calls)) == (3, 4)


def test_a_loop_is_one_node_and_its_range_is_never_made():
    @tf.function
    def run(n):
        s = tf.constant(0, tf.int64)
        for i in tf.range(n):
            s += i
            if i == 3:
                break
        return s

    assert int(run(tf.constant(2**50))) == 6


def test_nested_ranges_are_one_program():
    @tf.function
    def triangle(step):
        s = 0
        for i in tf.range(6):
            for j in tf.range(1, i + 1, step):
                s += j
        return s

    assert triangle.get_concrete_function(tf.constant(1))._plan.compiles_whole
    assert [int(triangle(tf.constant(step))) for step in (1, 2)] == [35, 19]
    with pytest.raises(tf.errors.InvalidArgumentError, match="never lead"):
        triangle(tf.constant(-1))
