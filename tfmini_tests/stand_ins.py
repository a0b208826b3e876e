"""Two of the CPU devices in the place of GPUs.

`python -m pytest -p tfmini_tests.stand_ins` runs any tests so.
"""

import os

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

from tfmini._core import devices

_discover = devices.discover


def discover(device_type):
    found = _discover("CPU")
    return {"CPU": found[:2], "GPU": found[2:], "TPU": []}[device_type]


devices.discover = discover
