"""tf.function: arguments and results, when it traces again, and concrete functions."""

import collections
import copy
import functools
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import counted, on_numpy, raises, values

Point = collections.namedtuple("Point", "x y")
TensorSpec = tf.TensorSpec


@pytest.fixture(autouse=True)
def _without_compiling():
    with on_numpy():
        yield


def test_structures_go_in_and_come_out():
    @tf.function
    def regroup(point, table):
        return {"sum": point.x + table["a"][1], "rest": (Point(point.y, None), [], 2, "s")}

    result = regroup(Point(tf.constant(1), tf.constant(2.0)), {"a": [None, tf.constant(5)]})
    assert values(result) == {"sum": 6, "rest": (Point(2, None), [], 2, b"s")}
    assert type(result["rest"][0]) is Point and isinstance(result["rest"][2], tf.Tensor)
    assert tf.function(lambda: None)() is None


def test_composites_go_in_and_come_out():
    double = tf.function(lambda s: tf.IndexedSlices(s.values * 2, s.indices, s.dense_shape))
    result = double(tf.IndexedSlices(tf.ones([1]), tf.constant([1]), tf.constant([2])))
    assert isinstance(result, tf.IndexedSlices) and values(result) == [0, 2]


def test_a_result_that_is_no_tensor_is_refused():
    with raises(TypeError, "object"):
        tf.function(lambda: object())()


def test_every_spelling_of_a_call_shares_one_trace():
    @tf.function
    def affine(x, scale=2, *, shift=1):
        return x * scale + shift

    x = tf.constant(3)
    results = [affine(x), affine(x, 2), affine(x=x, shift=1), affine(shift=1, scale=2, x=x)]
    assert values(results) == [7] * 4 and affine.experimental_get_tracing_count() == 1
    for args, kwargs in [((), {}), ((x, 1, 1), {}), ((x,), {"x": x}), ((x,), {"other": 1})]:
        with pytest.raises(TypeError):
            affine(*args, **kwargs)


def test_keywords_and_dict_keys_may_come_in_any_order():
    function, traces = counted(lambda d, *rest, **k: d["a"] - d["b"] + k["p"] * 10 - k["q"])
    one, two = tf.constant(1), tf.constant(2)
    assert values(function({"a": one, "b": two}, one, p=one, q=two)) == 7
    assert values(function({"b": one, "a": two}, one, q=one, p=two)) == 20
    assert len(traces) == 1


class Plain:
    pass


class Equal:
    def __eq__(self, other):
        return isinstance(other, Equal)

    def __hash__(self):
        return 0


RETRACING = {
    "other values": (lambda: (tf.constant([1]), tf.constant([2])), 1),
    "other shapes": (lambda: (tf.constant([1]), tf.constant([1, 2])), 2),
    "other dtypes": (lambda: (tf.constant(1), tf.constant(1.0)), 2),
    "NumPy values": (lambda: (np.zeros(2), np.ones(2)), 1),
    "NumPy and a tensor": (lambda: (np.ones(2, np.float32), tf.ones([2])), 1),
    "NumPy scalars": (lambda: (np.float32(1), np.float32(2)), 1),
    "equal numbers": (lambda: (1000, int("1000")), 1),
    "other numbers": (lambda: (1, 2), 2),
    "NaN": (lambda: (float("nan"), float("nan")), 1),
    "other strings": (lambda: ("a", "b"), 2),
    "None and a number": (lambda: (None, 0), 2),
    "equal lists": (lambda: ([1, tf.constant(1)], [1, tf.constant(2)]), 1),
    "other lengths": (lambda: ([1], [1, 1]), 2),
    "list and tuple": (lambda: ([1], (1,)), 2),
    "tuple and named tuple": (lambda: ((1, 2), Point(1, 2)), 2),
    "other keys": (lambda: ({"a": 1}, {"b": 1}), 2),
    "other objects": (lambda: (Plain(), Plain()), 2),
    "equal objects": (lambda: (Equal(), Equal()), 1),
    "dtypes": (lambda: (tf.int32, tf.int64), 2),
    "equal TensorShapes": (lambda: (tf.TensorShape([1]), tf.TensorShape([1])), 1),
    "variable and tensor": (lambda: (tf.Variable(1.0), tf.constant(1.0)), 2),
}


@pytest.mark.parametrize("name", RETRACING)
def test_when_it_traces_again(name):
    make, expected = RETRACING[name]
    function, traces = counted(lambda x: 0)
    for argument in make() * 2:
        function(argument)
    assert len(traces) == expected


def test_equal_python_values_of_other_types_are_not_confused():
    function = tf.function(lambda x: tf.constant(x))
    assert [function(x).dtype for x in (1, 1.0, True)] == [tf.int32, tf.float32, tf.bool]
    assert [np.signbit(function(x).numpy()) for x in (0.0, -0.0)] == [False, True]


def test_python_state_is_frozen_by_the_trace():
    state = {"rate": 2}
    function = tf.function(lambda x: x * state["rate"])
    function(tf.constant(1))
    state["rate"] = 3
    assert values([function(tf.constant(1)), function(tf.constant([1]))]) == [2, [3]]


def test_reduce_retracing_relaxes_what_varies():
    function, traces = counted(tf.reduce_sum, reduce_retracing=True)
    shapes = [[1, 3], [2, 3], [5, 3], [2, 4], [9, 9], [1, 3], [2], [1, 1, 1]]
    assert [int(function(tf.ones(shape))) for shape in shapes] == [3, 6, 15, 8, 81, 3, 2, 1]
    assert [x.shape for (x,) in traces] == [[1, 3], [None, 3], [None, None], None]


def test_a_general_trace_serves_later_calls_and_the_most_specific_wins():
    function, traces = counted(lambda x: tf.constant(str(x.shape)))
    for shape in ([None, 2], [None, None], None):
        function.get_concrete_function(TensorSpec(shape))
    found = values([function(tf.ones(shape)) for shape in ([1, 2], [1, 3], [1])])
    assert found == [b"(None, 2)", b"(None, None)", b"<unknown>"] and len(traces) == 3


def test_an_input_signature_converts_and_traces_once():
    function, traces = counted(
        lambda x, d: x * d["k"],
        input_signature=[TensorSpec([None], tf.float64), {"k": TensorSpec([], tf.float64)}],
    )
    for x in ([1, 2], np.array([1.0, 2.0]), tf.Variable([1, 2], dtype=tf.float64)):
        assert values(function(x, {"k": 2})) == [2, 4]
    assert values(function([], {"k": 2})) == [] and len(traces) == 1


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (lambda: tf.ones([2, 4]), ["(2, 4)", "(None, 3)"]),
        (lambda: tf.ones([3]), ["(3,)", "(None, 3)"]),
        (lambda: tf.ones([2, 3], tf.int32), ["int32", "float32"]),
        (lambda: "text", []),
        (lambda: None, []),
    ],
)
def test_an_argument_that_misfits_the_signature(argument, words):
    function = tf.function(lambda batch: batch, input_signature=[TensorSpec([None, 3])])
    with raises(TypeError, "batch", *words):
        function(argument())


def test_a_signature_may_leave_out_parameters_with_defaults():
    function = tf.function(lambda x, scale=2: x * scale, input_signature=[TensorSpec([])])
    assert values([function(3.0), function(x=4.0)]) == [6, 8]


@pytest.mark.parametrize("signature", [TensorSpec([]), [1], [], [TensorSpec([])] * 2])
def test_bad_signatures(signature):
    with pytest.raises(TypeError):
        tf.function(lambda x: x, input_signature=signature)(1.0)


class Counter:
    def __init__(self):
        self.total = None

    @tf.function
    def add(self, x):
        """Add to the total."""
        if self.total is None:
            self.total = tf.Variable(0)
        return self.total.assign_add(x)

    @tf.function(input_signature=[TensorSpec([None], tf.int32)])
    def offset(self, x):
        return x + self.total

    def __call__(self, x):
        return x + 1


def test_each_instance_has_its_own_traces_and_is_not_kept_alive():
    a, b, one = Counter(), Counter(), tf.constant(1)
    assert values([a.add(one), a.add(one), b.add(one), a.offset([1])]) == [1, 2, 1, [3]]
    assert (a.add.__name__, a.add.__doc__) == ("add", "Add to the total.")
    assert values(Counter().add(one)) == 1
    assert Counter().add.get_concrete_function(one).structured_outputs.shape == []
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is None


def test_other_callables():
    one = tf.constant(1)
    callables = [
        Counter(),
        Counter().__call__,
        functools.partial(tf.add, y=1),
        tf.function(Counter()),
    ]
    assert values([tf.function(each)(one) for each in callables]) == [2] * 4


def test_nested_calls_share_a_trace_and_keep_static_shapes():
    inner, traces = counted(lambda x: tf.concat([x, x], 1))

    @tf.function(input_signature=[TensorSpec([None, 1])])
    def outer(x):
        y = inner(x) + inner(x + 1)
        assert y.shape == [None, 2]
        return tf.function(lambda: y * x)()

    assert values(outer([[2.0]])) == [[10, 10]] and len(traces) == 1


def test_recursion_on_python_values():
    @tf.function
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert values(power(tf.constant(2), 4)) == 16


def test_concrete_functions():
    function = tf.function(lambda x, scale: {"y": x * scale})
    concrete = function.get_concrete_function(TensorSpec([None, 2]), 3)
    assert concrete is function.get_concrete_function(TensorSpec([None, 2]), scale=3)
    assert concrete.structured_input_signature == ((TensorSpec([None, 2], name="x"), 3), {})
    assert concrete.structured_outputs["y"].shape == [None, 2]
    x = tf.ones([1, 2])
    assert values([concrete(x), concrete(x, 3), concrete(scale=3, x=x)]) == [{"y": [[3, 3]]}] * 3
    for arguments in [(x, 4), (tf.ones([2]),), (tf.ones([1, 2], tf.int32),), ()]:
        with pytest.raises((TypeError, tf.errors.InvalidArgumentError)):
            concrete(*arguments)


def test_tracing_alone_runs_nothing():
    v = tf.Variable(0)
    tf.function(lambda: v.assign_add(1)).get_concrete_function()
    assert values(v) == 0


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (bool, TypeError),
        (int, TypeError),
        (np.asarray, NotImplementedError),
        (lambda x: x.numpy(), AttributeError),
    ],
)
def test_a_traced_tensor_has_no_value(use, error):
    with raises(error, "no value"):
        tf.function(lambda x: use(x), autograph=False)(tf.constant(1))
    assert tf.executing_eagerly()


def test_a_tensor_that_leaks_from_a_trace_is_refused():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    for use in (lambda: leaked[0] + 1, tf.function(lambda: leaked[0] + 1)):
        with raises(TypeError, "leaked.append(x + 1)"):
            use()


def test_a_trace_that_fails_is_not_kept():
    errors = [KeyError("once")]

    @tf.function
    def flaky(x):
        if errors:
            raise errors.pop()
        return x

    with pytest.raises(KeyError):
        flaky(tf.constant(1))
    assert values(flaky(tf.constant(1))) == 1


def test_run_functions_eagerly():
    function, traces = counted(lambda x: x.numpy() + tf.constant(1))
    tf.config.run_functions_eagerly(True)
    assert values([function(tf.constant(1)), function(tf.constant(2))]) == [2, 3]
    assert len(traces) == 2


def test_threads_share_one_trace():
    function, traces = counted(lambda x: x * 2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: int(function(tf.constant(n))), range(40)))
    assert results == list(range(0, 80, 2)) and len(traces) == 1


def test_named_sizes_are_checked_in_a_nested_call():
    inner = tf.function(lambda a, b: a, [tf.TensorSpec(["n"])] * 2)
    outer = tf.function(lambda a, b: inner(a, b), [tf.TensorSpec([None])] * 2)
    assert outer(tf.ones([2]), tf.ones([2])).shape == [2]
    with pytest.raises(ValueError, match="'n' must be equal, but are 2 and 3"):
        outer(tf.ones([2]), tf.ones([3]))


def test_a_concrete_function_takes_its_tensors_flat():
    specs = {"b": tf.TensorSpec([]), "a": tf.TensorSpec([])}
    trace = tf.function(lambda k, d: k * d["a"] - d["b"]).get_concrete_function(10, specs)
    assert float(trace(tf.constant(1.0), tf.constant(2.0))) == 8
    with raises(TypeError, "`d`", "int32"):
        trace(tf.constant(1), tf.constant(2.0))


@tf.function
def _doubled(x):
    return x * 2


def _tripled(x):
    return x * 3


class _Scaler(tf.Module):
    def __init__(self):
        self.factor = tf.Variable(4.0)

    @tf.function
    def scale(self, x):
        return x * self.factor


def test_a_function_is_pickled_without_its_traces():
    functions = [_doubled, tf.function(_tripled, [tf.TensorSpec([])]), _Scaler().scale]
    before = [values(function(1.0)) for function in functions]
    copies = pickle.loads(pickle.dumps(functions))
    assert [values(function(1.0)) for function in copies] == before == [2, 3, 4]
    assert copies[1].input_signature == (tf.TensorSpec([]),)


def test_a_deep_copy_of_a_method_belongs_to_a_copy_of_its_object():
    class Scaler:
        def __init__(self):
            self.scale = tf.Variable(2.0)
            self.run = self.scaled

        @tf.function
        def scaled(self, x):
            return x * self.scale

    original = Scaler()
    twin = copy.deepcopy(original)
    twin.scale.assign(3.0)
    assert (float(original.run(1.0)), float(twin.run(1.0))) == (2.0, 3.0)
