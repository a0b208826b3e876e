"""Keras 2 and Keras 3 name weights apart, so a checkpoint of one would half match the other."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini._checkpoint.objects import Node
from tfmini._checkpoint.slots import TRAINED

_RENAMED = ("kernel", "embeddings", "depthwise_kernel")  # Keras 3 keeps these as "_kernel"
_CARRY = (
    "To carry the weights over, load them in the Keras that wrote them, and pass its model's "
    "get_weights() to this one's set_weights."
)


def mismatch(nodes: Sequence[Node], saved: Node, live: object) -> str | None:
    """What to say if `live` is an object of one Keras, and `saved` of the other."""
    if hasattr(type(live), "_obj_type") and _is_of_keras_2(nodes, saved, live):
        return (
            f"was written by Keras 2, but this {type(live).__name__} is of Keras 3 and would keep "
            f"its first values. To run Keras 2, set TF_USE_LEGACY_KERAS=1. {_CARRY}"
        )
    if hasattr(type(live), "get_config") and _is_of_keras_3(saved, live):
        return (
            f"was written by Keras 3, but this {type(live).__name__} is of Keras 2 and would keep "
            f"its first values. To run Keras 3, unset TF_USE_LEGACY_KERAS. {_CARRY}"
        )
    return None


def _is_of_keras_2(nodes: Sequence[Node], saved: Node, live: object) -> bool:
    names = saved.children
    if hasattr(type(live), "apply_gradients"):
        has_slots = "_variables" in names and "2" in nodes[names["_variables"]].children
        return "iter" in names or (has_slots and TRAINED not in names)
    return "layer_with_weights-0" in names or any(
        name in names and f"_{name}" not in names and _is_renamed(name, live) for name in _RENAMED
    )


def _is_of_keras_3(saved: Node, live: object) -> bool:
    if not any(kind.__module__.startswith("tf_keras.") for kind in type(live).__mro__):
        return False
    names = saved.children.keys()
    is_built_in = type(live).__module__.startswith("tf_keras.")  # a user may pick such names too
    own = [name for name in _RENAMED if hasattr(live, f"{name}_initializer")]
    return bool(
        names & {"_operations", "_functional"}
        or (is_built_in and any(f"_{name}" in names for name in own))
        or (TRAINED in names and hasattr(live, "apply_gradients"))
    )


def _is_renamed(name: str, live: object) -> bool:
    if name == "depthwise_kernel":
        return any(kind.__name__ == "BaseDepthwiseConv" for kind in type(live).__mro__)
    return isinstance(getattr(type(live), name, None), property)
