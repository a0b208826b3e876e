"""Write tfmini/_raw_ops/signatures.json, from TensorFlow's registry, for the op types in use."""

import json
import re
from pathlib import Path

from tensorflow.python.framework import kernels, op_def_registry

from tfmini._raw_ops import signatures, table

PACKAGE = Path(signatures.__file__).parents[1]
FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}
OURS = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 14, 17, 18, 19, 20, 21, 22, 23}
# Registered, but the kernel raises: uint16 and float16.
UNKEPT = {("Tile", "T"): {17}, ("Where", "T"): {19}}


def plain(kind, value):
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    return value.decode() if kind == "string" else value


def default(attr):
    if attr.type.startswith("list("):
        kind = attr.type[5:-1]
        return [plain(kind, item) for item in getattr(attr.default_value.list, FIELDS[kind])]
    return plain(attr.type, getattr(attr.default_value, FIELDS[attr.type]))


def arguments(declared):
    parts = [(a.name, a.type_attr or a.type_list_attr or a.type, a.number_attr) for a in declared]
    return " ".join(":".join(str(part) for part in each if part) for each in parts)


def on_cpu(op, attr):
    found = set()
    for kernel in kernels.get_registered_kernels_for_op(op.name).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = [c.allowed_values.list.type for c in kernel.constraint if c.name == attr.name]
            found |= set(limits[0]) if limits else OURS
    return (
        (found or OURS)
        & set(attr.allowed_values.list.type or OURS)
        & OURS - UNKEPT.get((op.name, attr.name), set())
    )


def row(op):
    attrs = {
        a.name: [a.type, *([default(a)] if a.HasField("default_value") else [])] for a in op.attr
    }
    dtypes = {a.name: on_cpu(op, a) for a in op.attr if a.type == "type"}
    cpu = {name: " ".join(map(str, sorted(each))) for name, each in dtypes.items() if each != OURS}
    more = {"attrs": attrs, "cpu": cpu, "stateful": op.is_stateful}
    fields = {"in": arguments(op.input_arg), "out": arguments(op.output_arg)}
    return json.dumps(fields | {k: v for k, v in more.items() if v}, separators=(",", ":"))


if __name__ == "__main__":
    sources = "".join(path.read_text() for path in PACKAGE.glob("_saved_model/**/*.py"))
    words = {*table.entries(), *re.findall(r"\b[A-Z]\w+", sources)}
    ops = filter(None, map(op_def_registry.get, sorted(words)))
    lines = ",\n".join(f'"{op.name}":{row(op)}' for op in ops)
    Path(signatures.__file__).with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
