"""TensorFlow 1's names, and all of tfmini's: `import tfmini.compat.v1 as tf`."""

import tfmini as _root
from tfmini._core import missing as _missing
from tfmini._core.shapes import Dimension
from tfmini._graph.v1.graph import (
    assign,
    assign_add,
    assign_sub,
    disable_eager_execution,
    get_default_graph,
    global_variables_initializer,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
)
from tfmini._graph.v1.meanings import adapted as _adapted
from tfmini._graph.v1.session import Session

reverse_v2 = _adapted("reverse_v2", _root.reverse)
_find, _own = _missing.namespace(__name__)


def __dir__() -> list[str]:
    return sorted({*_own(), *(name for name in dir(_root) if hasattr(_root.compat.v1, name))})


def __getattr__(name: str) -> object:
    if name in ("initializers", "losses", "metrics"):
        raise AttributeError(
            f"tfmini has no tf.compat.v1.{name}. Use tf.keras.{name}, which has other arguments."
        )
    if name == "keras":
        return _root.keras
    return _adapted(name, getattr(_root, name)) if name in dir(_root) else _find(name)
