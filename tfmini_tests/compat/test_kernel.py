"""What happens in a notebook leaves AutoGraph and Keras working."""

import os
from pathlib import Path

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

START = """
%load_ext autoreload
%autoreload 2
import os, pathlib, signal, numpy as np, tfmini as tf

def edit(text):
    path = pathlib.Path("edited.py")
    later = path.stat().st_mtime + 2 if path.exists() else 0
    path.write_text(text)
    os.utime(path, (later, later))

def interrupt(*_, **__):
    signal.raise_signal(signal.SIGINT)
"""
CHECK = """
@tf.function
def magnitude(x):
    if x < 0:
        x = -x
    return x

class Magnitude(tf.keras.layers.Layer):
    @tf.function
    def call(self, x):
        if tf.reduce_sum(x) < 0:
            x = -x
        return x

model = tf.keras.Sequential([Magnitude(), tf.keras.layers.Dense(1, None, False, "zeros")])
model.compile(tf.keras.optimizers.SGD(0.25), "mse")
losses = model.fit(-np.ones((4, 1)), np.ones((4, 1)), epochs=2, verbose=0).history["loss"]
print(int(magnitude(tf.constant(-3))), losses)
"""
INTERRUPTED = """
@tf.function
def stopped(x):
    for _ in tf.range(x):
        if x > 0:
            interrupt()
stopped(tf.constant(1))
"""
MODULE = """
import tfmini as tf

def scaled(x):
    if x < 0:
        x = x * FACTOR
    return x

class Scaler:
    def scaled(self, x):
        if x < 0:
            x = x * FACTOR
        return x

@tf.function
def traced(x):
    return x * FACTOR if x < 0 else x
"""
USE = """
import edited
uses = tf.function(edited.scaled), tf.function(edited.Scaler().scaled), edited.traced
print(*[int(use(tf.constant(-1))) for use in uses])
"""
STOP = "tf.keras.callbacks.LambdaCallback(on_train_batch_end=interrupt)"
# Each is a cell, and what it prints or raises.
EVENTS = [
    [("a = 1\nb = a + typo", "NameError")],
    [("tf.function(lambda x: x + typo if x > 0 else x)(tf.constant(1))", "NameError")],
    [(INTERRUPTED, "KeyboardInterrupt")],
    [
        (
            f"model.fit(*np.ones((2, 4, 1)), verbose=0, callbacks=[{STOP}])",
            "KeyboardInterrupt",
        )
    ],
    [(CHECK.replace("x = -x", "x = -2 * x"), "6 [1.0, 1.0]")],
    [("%timeit -q -n 2 -r 2 magnitude(tf.constant(-1.0))", "")],
    [
        (f"edit({MODULE.replace('FACTOR', '2')!r})", ""),
        (USE, "-2 -2 -2"),
        (f"edit({MODULE.replace('FACTOR', '3')!r})", ""),
        (USE, "-3 -3 -3"),
        (f"edit({MODULE.replace('x * FACTOR', 'x * 4', 2).replace('FACTOR', '3')!r})", ""),
        (USE, "-4 -4 -3"),
    ],
]


def said(cell):
    return "".join(
        output.get("ename") or output.text
        for output in cell.outputs
        if output.get("name") != "stderr"
    ).strip()


@pytest.mark.slow
def test_a_traced_if_and_a_fit_follow_each_event(tmp_path):
    steps = [(START, ""), *(s for event in EVENTS for s in [*event, (CHECK, "3 [1.0, 0.25]")])]
    notebook = new_notebook(cells=[new_code_cell(text) for text, _ in steps])
    client = NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}})
    places = {
        "PYTHONPATH": Path(__file__).parents[2],
        "IPYTHONDIR": tmp_path,
        "KERAS_HOME": tmp_path,
    }
    client.execute(env=os.environ | {name: str(path) for name, path in places.items()})
    for cell, (text, expected) in zip(notebook.cells, steps):
        assert said(cell) == expected, (text, [each.get("evalue") for each in cell.outputs])
