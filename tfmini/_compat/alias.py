"""`import tensorflow` as another spelling of `import tfmini`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import tfmini
from tfmini import _imports
from tfmini._compat.keras import loading

if TYPE_CHECKING:
    from importlib.metadata import Distribution


def install(shell: object = None) -> None:
    """Make `import tensorflow` give tfmini, in this process. `%load_ext tfmini` calls this."""
    if loading.has_real_tensorflow():
        raise ImportError(
            "TensorFlow itself is imported already, so tfmini cannot stand in for it. Restart the "
            "kernel, and run `%load_ext tfmini` first."
        )
    take_over()


def take_over() -> None:
    """`install`, whatever has the name now. The drop-in's `tensorflow` calls this as it loads."""
    _imports.watch()
    sys.modules["tensorflow"] = sys.modules["tfmini"]
    # Libraries such as EagerPy tell whose tensor they have by the name of its class's module.
    tfmini.Tensor.__module__ = "tensorflow.python.framework.tensor"
    loading.catch_up()


def distributions() -> Iterator[Distribution]:
    """What the drop-in would tell importlib.metadata, unless a `tensorflow` is installed."""
    from importlib import metadata

    class Alias(metadata.PathDistribution):
        def read_text(self, filename: object) -> str | None:
            text = f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {tfmini.__version__}\n"
            return text if filename == "METADATA" else None

    context = metadata.DistributionFinder.Context(name="tensorflow")
    if not any(metadata.MetadataPathFinder.find_distributions(context)):
        yield Alias(Path(tfmini.__file__).parent)


def uninstall(shell: object = None) -> None:
    """Undo `install`. `%unload_ext tfmini` calls this."""
    if loading.is_serving() or (_imports.is_aliased() and "tf_keras" in sys.modules):
        raise ImportError(
            "Keras runs on tfmini in this process, and needs `tensorflow` to stay tfmini. Restart "
            "the kernel to use TensorFlow itself."
        )
    if _imports.is_aliased():
        tfmini.Tensor.__module__ = "tfmini._core.tensor"
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]:
            del sys.modules[name]


class _Inherited:
    """Unpickling this installs the alias, which a new process does before it imports the script."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install_with_children, ()


@functools.cache
def install_with_children() -> None:
    """`install`, also in the processes that multiprocessing starts from this one."""
    import multiprocessing.spawn

    install()
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {
        **prepare(name),
        "tfmini": _Inherited(),
    }
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would import the script first
