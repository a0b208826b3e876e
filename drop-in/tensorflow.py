"""`import tensorflow` gives tfmini. `pip uninstall tensorflow` undoes that."""

import os
import typing
import warnings

if typing.TYPE_CHECKING:
    from tfmini import *  # noqa: F403

if os.path.isfile(os.path.join(os.path.dirname(__file__), "tensorflow", "__init__.py")):
    from importlib.metadata import packages_distributions

    others = " ".join(sorted({*packages_distributions().get("tensorflow", ())} - {"tensorflow"}))
    warnings.warn(
        f"`import tensorflow` gives tfmini, and {others or 'the folder tensorflow'} beside it is "
        f"not used. To keep tfmini, remove that{others and f' with `pip uninstall {others}`'}. To "
        "go back to TensorFlow, run `pip uninstall tensorflow`.",
        stacklevel=2,
    )

try:
    from tfmini._compat import alias
except ModuleNotFoundError as error:
    if error.name != "tfmini":
        raise
    raise ImportError(
        "This `tensorflow` is only another name for tfmini, which is not installed. Install it, or "
        "run `pip uninstall tensorflow`."
    ) from None

alias.take_over()
