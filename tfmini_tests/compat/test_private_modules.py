"""The protocols that libraries take from `tensorflow.python`. libraries/ runs the libraries."""

import collections
import copy
import inspect
import json
import pickle
import weakref

import pytest

import tfmini as tf
from tfmini._compat.python import tables
from tfmini._core.dispatch import dispatch_for, dispatchable
from tfmini_tests.support import ROOT, raises, run_python

tracking, nest = tf.__internal__.tracking, tf.__internal__.nest
Pair = collections.namedtuple("Pair", "a b")


def test_the_drop_in_gives_every_declared_module_and_absent_names_raise():
    code = """
        import importlib, importlib.metadata, sys
        sys.path.insert(0, sys.argv[1])
        assert not hasattr(tf.distribute, "ParameterServerStrategy")
        from tensorflow.python.framework import ops
        from tfmini._compat.python import tables
        assert sys.modules["tensorflow"] is tf and ops.EagerTensor is tf.__internal__.EagerTensor
        assert importlib.metadata.version("tensorflow").startswith("2.22.0+tfmini")
        for name in tables.PASSED_ON:
            importlib.import_module(f"tensorflow.{name}")
        for way_out, names in tables.ABSENT.items():
            for name in names.split():
                class Derived(eval(f"tf.{name}")): ...
                try:
                    Derived()
                except tf.errors.UnimplementedError as error:
                    print(way_out in str(error) and name.split(".")[-1] in str(error))
        assert "keras" not in sys.modules
    """
    count = len(" ".join(tables.ABSENT.values()).split())
    assert run_python(code, ROOT / "drop-in").stdout.split() == ["True"] * count


def test_a_private_name_that_is_missing_says_so():
    with raises(AttributeError, "tfmini has no tf.python.util.nest.nope"):
        tf.python.util.nest.nope  # noqa: B018


def test_generated_ops_are_the_raw_ones():
    assert tf.python.ops.gen_array_ops.reverse_v2([1, 2], axis=[0]).numpy().tolist() == [2, 1]


def test_entering_the_current_graph_keeps_the_tapes():
    @tf.function
    def slope(x):
        with tf.GradientTape() as tape, x.graph.as_default():
            tape.watch(x)
            y = x * x
        return tape.gradient(y, x)

    assert float(slope(tf.constant(3.0))) == 6


def test_an_iterator_keeps_its_datasets_alive():
    source = weakref.ref(rows := tf.data.Dataset.range(3))
    rows = iter(rows.take(1))
    assert source() is not None
    del rows
    assert source() is None


def test_dispatch_follows_subclasses_to_the_nearest_handler():
    class A: ...

    class B(A): ...

    class C(B): ...

    op = dispatchable(lambda x: "plain")
    dispatch_for(op, A)(lambda x: "A")
    assert [op(C()), op([1, C()]), op(x=B()), op(1)] == ["A", "A", "A", "plain"]
    dispatch_for(op, B)(lambda x: "B")
    dispatch_for(op, complex)(lambda x: "complex")
    assert [op(C()), op(A()), op(1j)] == ["B", "A", "complex"]


@pytest.mark.parametrize("plain", [[1, [2]], {"a": [1]}, ([1], 2), Pair([1], 2)], ids=type)
def test_a_tracked_container_passes_for_the_plain_one(plain):
    wrapped = tracking.wrap(plain)
    assert isinstance(wrapped, tracking.TrackableDataStructure) and isinstance(wrapped, type(plain))
    assert wrapped == plain == wrapped and repr(wrapped) == repr(plain)
    tf.nest.assert_same_structure(wrapped, plain)
    assert type(tf.nest.map_structure(str, wrapped)) is type(plain)
    for twin in (copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped))):
        assert twin == plain and isinstance(twin, tracking.TrackableDataStructure)
    assert isinstance(plain, dict) or json.dumps(wrapped) == json.dumps(plain)


def test_a_tracked_list_shares_its_storage_and_finds_nested_weights():
    wrapped = tracking.wrap(plain := [3])
    plain.append({"w": (w := tf.Variable(1.0))})
    wrapped += [tf.Variable(2.0, trainable=False)]
    assert wrapped.pop(0) == 3 and len(plain) == len(wrapped.weights) == 2
    assert wrapped.trainable_weights == [w] and wrapped.layers == []


class ByName(tf.Module):
    def __setattr__(self, name, value):
        object.__setattr__(self, name, tracking.sticky_attribute_assignment(self, name, value))


def test_children_that_are_given_by_name_are_saved_and_restored_late(tmp_path):
    def filled(module, value):
        module.items, module.left_out = [], module._no_dependency([tf.Variable(value)])
        module.items.append(tf.Variable(value))
        return [module.items[0], module._track_trackable(tf.Variable(value), "named")]

    filled(old := ByName(), 7), tf.train.Checkpoint(old).write(tmp_path / "run")
    assert len(tf.train.list_variables(tmp_path / "run")) == 3
    status = tf.train.Checkpoint(new := ByName()).read(tmp_path / "run")
    assert [*map(int, filled(new, 0))] == [7, 7] and status.assert_consumed()


def test_flatten_gives_each_leaf_once_or_by_every_path():
    outer, inner = tf.Module(), tf.Module()
    outer.b, outer.a, inner.w, inner.up = inner, {"k": [w := tf.Variable(1)]}, w, outer
    is_variable = lambda x: isinstance(x, tf.Variable)
    assert len(list(outer._flatten(predicate=is_variable))) == 1
    paths = [path for path, _ in outer._flatten(predicate=is_variable, with_path=True)]
    assert paths == [("a", "k", 0), ("b", "w")]


def test_nests_up_to_a_shallow_one():
    shallow, deep = {"x": 0, "y": Pair(0, 0)}, {"y": Pair([1], [2, 3]), "x": []}
    assert nest.map_structure_up_to(shallow, len, deep) == {"x": 0, "y": Pair(1, 2)}
    assert list(nest.yield_flat_paths(shallow)) == [("x",), ("y", "a"), ("y", "b")]
    assert nest.list_to_tuple(deep) == {"y": Pair((1,), (2, 3)), "x": ()}
    for other in ({"x": 0, "z": Pair(0, 0)}, {"x": 0, "y": [0, 0]}, {"x": 0, "y": 0}):
        with raises(ValueError, "not nested as"):
            nest.flatten_up_to(shallow, other)


def test_inspection_sees_through_decorators():
    argspec, decorator = tf.python.util.tf_inspect.getfullargspec, tf.__internal__.decorator
    inner = lambda x, y=1: x
    outer = decorator.make_decorator(tf.function(inner), lambda *args: None)
    assert decorator.unwrap(outer)[1] is inner and argspec(outer) == inspect.getfullargspec(inner)
    assert argspec(tf.reverse).args == ["tensor", "axis", "name"]


@pytest.mark.parametrize("name", ["math.add", "concat", "nn.softmax", "__operators__.getitem"])
def test_a_function_has_tensorflows_name_and_back(name):
    names = tf.python.util.tf_export
    assert names.get_canonical_name_for_symbol(names.get_symbol_from_name(name)) == name
