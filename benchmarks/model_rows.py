"""Models of real sizes: medians of three new processes each, with an empty cache.

The second peer is one run of Keras on its JAX backend, where a row needs no tf.data.
"""

from __future__ import annotations

import functools
import statistics
import tempfile

import numpy as np

from benchmarks.harness import Reported, run_script

_TWO = {"first 30": "the first 30", "steady": "a later one"}
_MODELS = {
    "resnet": ("ResNet50's training steps", _TWO),
    "predictions": ("ResNet50's predictions", _TWO),
    "mobilenet": ("MobileNetV2's training steps", _TWO),
    "autoencoder": ("an autoencoder's training steps", _TWO),
    "transformer": ("a transformer's training steps", _TWO),
    "table": ("Adagrad's steps on 256 of 500,000 rows", _TWO),
    "lengths": ("an LSTM, each batch at its own length", {"all": "four epochs"}),
    "threads": ("a server with a thread for each request", {"steady": "a request"}),
    "sizes": ("a server at 20 batch sizes", {"all": "150 requests"}),
}
_peaks: dict[str, float] = {}


def _once(model: str, library: str) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as cache:
        backend = "jax" if library == "JAX" else "tensorflow"
        variables = {"TFMINI_CACHE": cache, "KERAS_BACKEND": backend}
        return run_script(f"models {model}", library == "tfmini", variables)


@functools.cache
def _medians(model: str) -> list[dict[str, float]]:
    runs = [[_once(model, library) for library in ("tfmini", "TensorFlow")] for _ in range(3)]
    for ours, theirs in runs:
        for phase, (_, result) in theirs.items():
            np.testing.assert_allclose(ours[phase][1], result, 0.02, err_msg=model)
    found = [
        {phase: statistics.median(run[phase][0] for run in each) for phase in each[0]}
        for each in (*zip(*runs), *([] if model == "lengths" else [[_once(model, "JAX")]]))
    ]
    _peaks[model] = found[0]["peak"] / found[1]["peak"]
    return found


def _seconds(model: str, phase: str) -> list[float]:
    return [each[phase] for each in _medians(model)]


def notes() -> list[str]:
    shares = ", ".join(f"{model} {share:.2f}" for model, share in _peaks.items())
    return [f"Peak memory, as a share of TensorFlow's: {shares}."] if _peaks else []


MEAN = 0.8
ROWS = [
    Reported(f"model: {title}, {words}", functools.partial(_seconds, model, phase), 1.0)
    for model, (title, phases) in _MODELS.items()
    for phase, words in phases.items()
]
