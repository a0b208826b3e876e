"""SavedModels: those that TensorFlow wrote, tfmini's own, and those that cannot be trusted."""

import importlib
import json
import os
import pkgutil
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.op import BY_ID
from tfmini._io.messages import message
from tfmini._raw_ops import table as raw_ops
from tfmini._raw_ops.signatures import signature
from tfmini._saved_model.export import table as exporters
from tfmini._saved_model.loading import missing_ops
from tfmini_tests.interchange import models, trips
from tfmini_tests.support import run_python

WITH_OPS = "_ops", "_io", "_graph", "_data", "_training", "_checkpoint", "_tensorboard"
FILES = Path(models.__file__).with_name("files")
MODELS = ["recurrence", "vocabulary", "growing_list", "training_step", "seeded_noise"]
LOADED_ONLY = ["pipeline", "ragged_rows", "gradient_of_a_scan"]
save, load, Spec = tf.saved_model.save, tf.saved_model.load, tf.TensorSpec


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scaler(factor):
    module = tf.Module()
    module.w = tf.Variable(factor)
    module.scale = tf.function(lambda x: x * module.w, input_signature=[Spec([None])])
    return module


@pytest.mark.parametrize(
    ("name", "writer"),
    [(name, writer) for name in MODELS for writer in ("TensorFlow", "tfmini", "both in turn")]
    + [(name, "TensorFlow") for name in LOADED_ONLY],
)
def test_a_loaded_model_answers_as_it_did_in_tensorflow(name, writer):
    module, inputs = getattr(models, name)(tf)
    if writer != "TensorFlow":
        save(module if writer == "tfmini" else load(FILES / name), "m")
    loaded = load(FILES / name if writer == "TensorFlow" else "m")
    expected = json.loads((FILES / name / "answers.json").read_text())
    trips.assert_alike(trips.answers(tf, loaded, inputs), expected)


def test_traces_tables_and_assets():
    odd = load(FILES / "odd")
    assert odd([1.0, 2.0], twice=True).numpy().tolist() == [2, 4] and odd(tf.ones([1])) == 1
    assert odd.find("elk") == 1 and odd.own() == b"owl\nelk\n"
    with pytest.raises(ValueError, match="(?s)no saved trace takes.*TensorSpec"):
        odd(tf.ones([1, 1]))
    module = tf.Module()
    module.file = odd.file
    module.own = tf.function(lambda: tf.io.read_file(module.file), input_signature=[])
    save(module, "a")
    os.rename("a", "b")
    Path("b/assets/words.txt").write_text("moved")
    assert load("b").own() == b"moved"


def test_missing_op_types_are_listed_together():
    with pytest.raises(tf.errors.UnimplementedError, match="lacks: PyFunc"):
        load(FILES / "odd").exotic(2.0)
    found = missing_ops(FILES / "odd")
    assert {path: ops for path, ops in found.items() if ops} == {"exotic": ["PyFunc"]}


def test_file_ops_need_the_callers_leave():
    odd = load(FILES / "odd")
    for function in (odd.write, odd.read, odd.line):
        with pytest.raises(tf.errors.PermissionDeniedError, match="allow_file_ops"):
            function("mine")
    assert not os.listdir()
    trusted = load(FILES / "odd", options=tf.saved_model.LoadOptions(allow_file_ops=True))
    trusted.write("mine")
    assert trusted.read("mine") == trusted.line("mine") == b"x"


def edited(name, change):
    shutil.copytree(FILES / name, "m")
    saved = message("SavedModel").FromString(Path("m/saved_model.pb").read_bytes())
    meta = message("meta_graph.MetaGraphDef").FromString(saved.meta_graphs[0])
    change(meta)
    saved.meta_graphs[0] = meta.SerializeToString()
    Path("m/saved_model.pb").write_bytes(saved.SerializeToString())
    return "m"


def test_a_function_that_calls_itself_is_damage():
    def change(meta):
        for function in meta.graph_def.library.function:
            for node in function.node_def:
                if "body" in node.attr:
                    node.attr["body"].func.name = function.signature.name

    with pytest.raises(tf.errors.DataLossError, match="calls itself"):
        load(edited("growing_list", change)).serve(6)


def test_damage_to_the_graph_gives_one_of_tensorflows_errors():
    save(scaler(2.0), "m")
    path, numbers = Path("m/saved_model.pb"), random.Random(0)
    good = path.read_bytes()
    for size in range(0, len(good), 37):
        path.write_bytes(good[:size])
        with pytest.raises(tf.errors.DataLossError):
            load("m")
    failures = 0
    for _ in range(400):
        data = bytearray(good)
        data[numbers.randrange(len(data))] = numbers.randrange(256)
        path.write_bytes(data)
        try:
            loaded = load("m")
            for function in [f for f in vars(loaded).values() if hasattr(f, "concrete_functions")]:
                function.concrete_functions  # noqa: B018
        except tf.errors.OpError:
            failures += 1
    assert failures > 100


def test_structured_arguments_and_signatures():
    class Model(tf.Module):
        @tf.function
        def __call__(self, batch, scale=2):
            rows = batch["rows"] * scale
            return rows, {"sum": tf.sparse.reduce_sum(batch["cells"]), "nothing": None}

        @tf.function(input_signature=[Spec([None], name="left"), Spec([None])])
        def add(self, a, b):
            return a + b, a - b

    model = Model()
    batch = {"rows": tf.ragged.constant([[1], [2, 3]]), "cells": tf.sparse.eye(2)}
    model(batch), model(batch, 3)
    save(model, "m")
    loaded = load("m")
    rows, rest = loaded(batch, scale=3)
    assert (rows.to_list(), rest["sum"], rest["nothing"]) == ([[3], [6, 9]], 2, None)
    served = loaded.signatures["serving_default"](left=tf.ones([2]), b=tf.ones([2]))
    assert {k: v.numpy().tolist() for k, v in served.items()} == {
        "output_0": [2, 2],
        "output_1": [0, 0],
    }


def test_an_op_that_cannot_be_written_is_named_before_any_file_is_touched():
    module = tf.Module()

    @tf.function(input_signature=[Spec([])])
    def function(x):
        return tf.numpy_function(np.abs, [x], tf.float32)

    module.function = function
    with pytest.raises(tf.errors.UnimplementedError, match=r"(?s)numpy_function.*Python.*np\.abs"):
        save(module, "m")
    assert not os.listdir()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: save(tf.function(abs), "m"), ValueError, "tf.Module"),
        (lambda: save(scaler(1.0), "m", tf.function(abs)), ValueError, "input_signature"),
        (lambda: save(scaler(1.0), "m", options=1), ValueError, "SaveOptions"),
        (lambda: load("m"), OSError, "saved_model.pb"),
        (lambda: load(FILES / "odd", ["train"]), tf.errors.NotFoundError, "serve"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert not os.listdir()


def test_the_first_save_of_a_process_finds_the_exporters(tmp_path):
    done = run_python(
        """
        import sys
        module = tf.Module()
        module.weight = tf.Variable(3.0)
        module.read = tf.function(lambda: module.weight.read_value(), [])
        tf.saved_model.save(module, sys.argv[1])
        print(float(tf.saved_model.load(sys.argv[1]).read()))
    """,
        str(tmp_path),
    )
    assert done.stdout == "3.0\n"


def test_each_op_has_an_exporter_or_a_reason():
    for module in pkgutil.walk_packages(tf.__path__, "tfmini."):
        if module.name.split(".")[1] in WITH_OPS:
            importlib.import_module(module.name)
    known = {*exporters.exporters(), *exporters.WRITERS, *exporters.REASONS}
    own = [op for op in BY_ID.values() if getattr(op.rule, "__module__", "").startswith("tfmini.")]
    known_elsewhere = {"cube"}  # the manual's example
    own = [op for op in own if op.id not in known_elsewhere]
    lacking = [op.id for op in own if op.id not in known and not exporters.exporter(op)]
    assert [each for each in lacking if not each.startswith("data.")] == []
    assert known - BY_ID.keys() == {"Assert"}


def test_each_op_type_has_its_function_and_its_signature():
    for name in raw_ops.entries():
        assert callable(raw_ops.resolved(name)[0]) and signature(name).name == name


def test_raw_ops_take_keywords_and_defaults():
    assert tf.raw_ops.Reshape(tensor=[1, 2], shape=[2, 1]).shape == [2, 1]
    assert tf.raw_ops.AddV2(x=1, y=tf.constant(2.0)) == 3.0
    assert tf.raw_ops.TopKV2(input=[1.0, 5.0], k=1).indices.numpy().tolist() == [1]
    with pytest.raises(TypeError, match="only keywords"):
        tf.raw_ops.Abs([1])
    with pytest.raises(tf.errors.UnimplementedError, match="Truncate=True"):
        tf.raw_ops.Cast(x=1.0, DstT=tf.float16, Truncate=True)


def test_a_diagonal_whose_offset_is_a_tensor_is_saved():
    module = tf.Module()
    module.diag = tf.function(
        lambda x, k: tf.linalg.diag(x, k=k), [Spec([None]), Spec([], tf.int32)]
    )
    save(module, "m")
    assert load("m").diag([7.0], 1).numpy().tolist() == [[0, 7], [0, 0]]
