"""TensorFlow's answers to the fixed calls, kept as JSON with one line for each call."""

import functools
import json
import zlib
from pathlib import Path

import numpy as np

from tfmini_tests.op_table import run
from tfmini_tests.op_table.draw import COMPLEX, FLOAT, draws
from tfmini_tests.op_table.row import array, dtype_name, rows_of
from tfmini_tests.op_table.run import Failure, Sparse


def fixed_calls(row):
    return [*row.samples, *row.bad, *draws(row, row.draws, "recorded")]


def key(row, call):
    return f"{row.name} {zlib.crc32(repr(call).encode()):08x}"


def _path(family):
    return Path(__file__).parent / "rows" / f"{family}.json"


def _encode(x):
    if isinstance(x, Failure):
        return {"error": x.classes[0]} | ({"why": x.message} if x.message[:3] == "no " else {})
    if isinstance(x, Sparse):
        return {"sparse": _encode(x.dense)}
    if isinstance(x, np.ndarray):
        name, flat = dtype_name(x), x.ravel()
        if name == "string":
            elements = [word.decode("latin-1") for word in flat]
        elif name in FLOAT + COMPLEX:
            digits = 13 if name in ("float64", "complex128") else 7
            parts = flat.view(flat.real.dtype) if name in COMPLEX else flat
            elements = [float(f"{float(part):.{digits}g}") for part in parts]
        else:
            elements = flat.tolist()
        return {"array": [name, x.shape, elements]}
    if isinstance(x, dict):
        return {name: _encode(item) for name, item in x.items()}
    return [_encode(item) for item in x] if isinstance(x, list) else x


def _decode(entry):
    if "error" in entry:
        return Failure([entry["error"]], entry.get("why", ""))
    if "sparse" in entry:
        return Sparse(entry["sparse"])
    if "array" not in entry:
        return entry
    name, shape, elements = entry["array"]
    if name == "string":
        elements = [word.encode("latin-1") for word in elements]
    elif name in COMPLEX:
        elements = np.array(elements, float).view(complex)
    return array(elements, name).reshape(shape)


def record(tensorflow, family):
    answers = {
        key(row, call): _encode(run.answer(tensorflow, row, call))
        for row in rows_of(family)
        for call in fixed_calls(row)
    }
    lines = [f'"{name}":{json.dumps(x, separators=(",", ":"))}' for name, x in answers.items()]
    _path(family).write_text("{\n" + ",\n".join(lines) + "\n}\n")


@functools.cache
def recorded(family):
    path = _path(family)
    return json.loads(path.read_text(), object_hook=_decode) if path.exists() else {}
