"""`import tensorflow` as another spelling of `import tfmini`."""

from __future__ import annotations

import functools
import multiprocessing.spawn
import sys
from collections.abc import Callable
from typing import Any

from tfmini import _imports
from tfmini._compat.keras import loading


def install(shell: Any = None) -> None:
    """Make `import tensorflow` give tfmini, in this process. `%load_ext tfmini` calls this."""
    if loading.has_real_tensorflow():
        raise ImportError(
            "TensorFlow itself is imported already, so tfmini cannot stand in for it. Restart the "
            "kernel, and run `%load_ext tfmini` first."
        )
    _imports.watch()
    sys.modules["tensorflow"] = sys.modules["tfmini"]


def uninstall(shell: Any = None) -> None:
    """Undo `install`. `%unload_ext tfmini` calls this."""
    if loading.is_serving():
        raise ImportError(
            "Keras runs on tfmini in this process, and needs `tensorflow` to stay tfmini. Restart "
            "the kernel to use TensorFlow itself."
        )
    if _imports.is_aliased():
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]:
            del sys.modules[name]


class _Inherited:
    """Unpickling this installs the alias, which a new process does before it imports the script."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install_with_children, ()


@functools.cache
def install_with_children() -> None:
    """`install`, also in the processes that multiprocessing starts from this one."""
    install()
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {
        **prepare(name),
        "tfmini": _Inherited(),
    }
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would import the script first
