"""What a notebook shows, completes and plots."""

import inspect
import re
import tracemalloc
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import tfmini as tf
from docs import make_api


def tree(thing):
    return ElementTree.fromstring(f"<root>{thing._repr_html_()}</root>")[1]


def text(thing):
    return " ".join(" ".join(tree(thing).itertext()).split())


def cells(thing):
    return [(cell.text, cell.get("style")) for cell in tree(thing).iter("td")]


def test_a_tensor_shows_its_facts_and_slices():
    x = tf.reshape(tf.range(12), [2, 2, 3])
    assert (
        text(x)
        == "Tensor int32 shape=(2, 2, 3) CPU:0 [0, :, :] 0 1 2 3 4 5 [1, :, :] 6 7 8 9 10 11"
    )


def test_an_element_keeps_its_shade_as_it_moves():
    x = tf.range(12.0)
    assert len({style for _, style in cells(x)}) == 12
    assert cells(tf.reshape(x, [3, 4])) == cells(x) == cells(tf.reverse(x, [0]))[::-1]


@pytest.mark.parametrize("shape", [[10**8], [10**4, 10**4], [10] * 8])
def test_a_large_tensor_is_elided_and_not_copied(shape):
    x = tf.reshape(tf.zeros([10**8], tf.int8), shape).block_until_ready()
    tf.constant(0)._repr_html_()
    tracemalloc.start()
    html = x._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "⋯" in html and len(html) < 30_000 and peak < 2**21


@pytest.mark.parametrize(
    ("value", "dtype", "shown"),
    [
        (2**60 + 1, tf.int64, str(2**60 + 1)),
        ([np.nan, -np.inf, 1e308, -1e308], tf.float64, "nan -inf 1e+308 -1e+308"),
        ([1.5], tf.bfloat16, "1.5"),
        ([1 + 2j], tf.complex64, "1+2j"),
        ([True, False], tf.bool, "True False"),
        (["a" * 99], tf.string, f"b'{'a' * 20}'…"),
        ([[], []], tf.float32, "no elements"),
    ],
)
def test_every_kind_of_element(value, dtype, shown):
    assert text(tf.constant(value, dtype)).endswith(shown)


def test_traced_tensors_show_no_value():
    seen = []
    tf.function(lambda x: seen.append(text(x))).get_concrete_function(tf.TensorSpec([None]))
    jax.jit(lambda x: seen.append(text(x)))(tf.ones([2]))
    assert [s.endswith("no value yet") for s in seen] == [True, True] and "(None,)" in seen[0]


def test_shapes_specs_modules_and_datasets():
    assert text(tf.TensorShape([None, 3])) == "TensorShape None 3"
    assert text(tf.TensorSpec(["batch", 0], name="x")) == "TensorSpec float32 batch 0 x"
    model = tf.Module("net")
    model.layers = [tf.Module()]
    model.layers[0].w = tf.Variable(tf.ones([40, 30]), trainable=False)
    model.layers[0].parent = model
    assert re.search(
        r"net 1,200 parameters .* layers\[0\].w float32 40 30 1,200 frozen", text(model)
    )
    unread = tf.data.Dataset.from_generator(pytest.fail, output_signature=tf.TensorSpec([2]))
    assert text(unread).startswith("Dataset length unknown")
    pairs = tf.data.Dataset.range(5).map(lambda n: {"a": n, "b": n}).batch(2)
    assert text(pairs).endswith(
        "3 elements dtype shape element['a'] int64 None element['b'] int64 None"
    )


def test_users_text_stays_text():
    bad = "<script>\"'&"
    model = type(bad, (tf.Module,), {})("m")
    model.parts = {bad: tf.Variable([bad], name=bad)}
    dataset = tf.data.Dataset.from_tensors({bad: 1})
    for thing in (model, model.parts[bad], tf.TensorSpec([], name=bad), dataset):
        assert "<script" not in thing._repr_html_() and "<script>" in text(thing)


def test_every_namespace_completes_and_has_help():
    from IPython.core.completer import Completer
    from IPython.core.oinspect import Inspector

    completer, inspector = Completer({"tf": tf}), Inspector(theme_name="nocolor")
    for path, members in make_api.namespaces():
        offered = {match.rpartition(".")[2] for match in completer.attr_matches(f"{path}.")}
        assert set(members) <= offered, path
        module = eval(path)
        assert inspector.info(module, path)["docstring"] == inspect.getdoc(module)


def test_matplotlib_and_pandas_take_tensors():
    import pandas as pd
    from matplotlib.figure import Figure

    x, grid = tf.range(3.0), tf.Variable(tf.eye(3))
    axes = Figure().subplots()
    assert axes.plot(x, x * 2)[0].get_xydata()[2].tolist() == [2, 4]
    assert axes.imshow(grid).get_array().sum() == 3
    assert axes.hist(x, bins=3)[0].tolist() == [1, 1, 1]
    assert len(axes.scatter(x, x, c=x).get_offsets()) == len(axes.bar(x, x)) == 3
    assert pd.Series(x).dtype == pd.DataFrame({"x": x})["x"].dtype == np.float32
    assert pd.DataFrame(grid).to_numpy().tolist() == np.eye(3).tolist()
    assert tf.constant(pd.DataFrame({"x": x})).shape == [3, 1]
