"""Run one file of programs on whatever `import tensorflow` gives.

python -m tfmini_tests.libraries.run check | record  FILE [PROGRAM ...]
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from tfmini_tests.parity.answers import describe, difference


def main(verb, file, *names):
    os.environ |= {"TF_USE_LEGACY_KERAS": str(int(file == "keras_2")), "NO_GCE_CHECK": "true"}
    import tensorflow as tf

    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
    if file == "keras_3":  # or it would ask Google Cloud Storage about each data set
        importlib.import_module("tensorflow_datasets").core.utils.gcs_utils._is_gcs_disabled = True
    module, path = importlib.import_module(f"{__package__}.{file}"), Path(__file__).parent
    stored = path / f"{file}.json"
    answers, faults = json.loads(stored.read_text()) if stored.exists() else {}, 0
    for name, program in vars(module).items():
        is_program = name[0] != "_" and getattr(program, "__module__", "") == module.__name__
        if not is_program or (names and name not in names):
            continue
        try:
            found = describe(program(tf))
            if verb == "record":
                answers[name] = found
            fault = difference(answers[name], found, getattr(program, "tolerance", None))
        except Exception:
            fault = traceback.format_exc()
        print(name, fault or "agrees", flush=True)
        faults += bool(fault)
    if verb == "record":
        rows = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items())
        stored.write_text(f"{{\n{rows}\n}}\n")
    return faults


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
