"""How a case's result is written down, and compared with TensorFlow's."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Case = Callable[[Any], Any]
TOLERANCE = {"float16": 1e-2, "bfloat16": 4e-2, "float32": 1e-4, "complex64": 1e-4}
DOUBLE_TOLERANCE = 1e-9


def _marking(name: str, value: Any) -> Callable[[Case], Case]:
    def mark(case: Case) -> Case:
        setattr(case, name, value)
        return case

    return mark


def right(value: Any) -> Callable[[Case], Case]:
    """TensorFlow gets this case wrong or refuses it; `value` is the right answer."""
    return _marking("right", describe(value))


def refuses(error: str) -> Callable[[Case], Case]:
    """TensorFlow crashes or accepts bad input here; the class named `error` is due."""
    return _marking("right", {"raises": error})


def says(*words: str) -> Callable[[Case], Case]:
    """tfmini's error message must contain each of `words`."""
    return _marking("words", words)


def within(tolerance: float) -> Callable[[Case], Case]:
    """Widen the float tolerance, for results of long computations."""
    return _marking("tolerance", tolerance)


def describe(value: Any) -> Any:
    """Reduce a result to JSON that reads the same under either library."""
    kinds = {cls.__name__ for cls in type(value).__mro__}
    if isinstance(value, np.ndarray | np.generic):
        return _describe_array(np.asarray(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return _describe_array(np.array(value, dtype=object))
    if "TensorShape" in kinds:
        return {"static_shape": None if value.rank is None else value.as_list()}
    if "TensorSpec" in kinds:
        return {"spec": [describe(value.shape), value.dtype.name]}
    if "DType" in kinds:
        return {"dtype_name": value.name}
    if hasattr(value, "numpy"):
        return describe(value.numpy())
    if isinstance(value, Mapping):
        return {"dict": {str(key): describe(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    raise TypeError(f"a case cannot return a {type(value).__name__}")


def _describe_array(array: np.ndarray) -> dict[str, Any]:
    flat, dtype = array.ravel(), array.dtype.name
    if array.dtype.kind in "OS":
        dtype, values = "string", [bytes(item).decode("latin-1") for item in flat]
    elif array.dtype.kind == "c":
        values = [part for z in flat.tolist() for part in (z.real, z.imag)]
    elif dtype == "bfloat16":
        values = flat.astype(np.float32).tolist()
    else:
        values = flat.tolist()
    return {"dtype": dtype, "shape": list(array.shape), "values": values}


def difference(want: Any, got: Any, tolerance: float | None) -> str | None:
    """Say how `got` differs from `want`, or return None where they agree."""
    mismatch = f"want {json.dumps(want)[:150]}, got {json.dumps(got)[:150]}"
    if isinstance(want, dict) and isinstance(got, dict) and want.keys() == got.keys():
        if "values" in want and "dtype" in want:
            return None if _same_array(want, got, tolerance) else mismatch
        if "static_shape" in want:
            return None if _as_sharp(want["static_shape"], got["static_shape"]) else mismatch
        pairs = [(want[key], got[key]) for key in want]
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        pairs = list(zip(want, got, strict=True))
    elif isinstance(want, float) and isinstance(got, float):
        return None if _close([want], [got], tolerance or 1e-4) else mismatch
    else:
        return None if type(want) is type(got) and want == got else mismatch
    return next(filter(None, (difference(w, g, tolerance) for w, g in pairs)), None)


def _as_sharp(want: list[int | None] | None, got: list[int | None] | None) -> bool:
    """A static shape may know more than TensorFlow's, short of knowing every size."""
    if want == got:
        return True
    if want is None or got is None or len(want) != len(got) or None not in got:
        return False
    return all(size in (None, ours) for size, ours in zip(want, got, strict=True))


def _same_array(want: Any, got: Any, tolerance: float | None) -> bool:
    if (want["dtype"], want["shape"]) != (got["dtype"], got["shape"]):
        return False
    if "float" not in want["dtype"] and "complex" not in want["dtype"]:
        return bool(want["values"] == got["values"])
    default = TOLERANCE.get(want["dtype"], DOUBLE_TOLERANCE)
    return _close(want["values"], got["values"], tolerance or default)


def _close(want: list[float], got: list[float], tolerance: float) -> bool:
    return np.allclose(got, want, rtol=tolerance, atol=tolerance / 10, equal_nan=True)


def fault(case: Case, want: Any, tf: Any) -> str | None:
    due = want.get("raises") if isinstance(want, dict) else None
    try:
        got = describe(case(tf))
    except Exception as error:
        if due not in {cls.__name__ for cls in type(error).__mro__}:
            return f"want {due or 'a value'}, raised {type(error).__name__}: {str(error)[:150]!r}"
        missing = [word for word in getattr(case, "words", ()) if word not in str(error)]
        return f"the message lacks {missing}: {str(error)[:150]!r}" if missing else None
    return difference(want, got, getattr(case, "tolerance", None))
