"""What a restore must know of Keras's objects: whose they are, and how optimizers list slots."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini._checkpoint.objects import Node

TRAINED, _ALL = "_trainable_variables", "_variables"
_RENAMED = ("kernel", "embeddings", "depthwise_kernel")  # Keras 3 keeps these as "_kernel"


def mismatch(nodes: Sequence[Node], saved: Node, live: object) -> str | None:
    """What to say if `live` is an object of one Keras, and `saved` of the other.

    Keras 2 and Keras 3 name weights apart, so a checkpoint of one would half match the other.
    """
    if hasattr(type(live), "_obj_type") and _is_of_keras_2(nodes, saved, live):
        theirs, ours, way_out = 2, 3, "set TF_USE_LEGACY_KERAS=1"
    elif hasattr(type(live), "get_config") and _is_of_keras_3(saved, live):
        theirs, ours, way_out = 3, 2, "unset TF_USE_LEGACY_KERAS"
    else:
        return None
    return (
        f"was written by Keras {theirs}, but this {type(live).__name__} is of Keras {ours} and "
        f"would keep its first values. To run Keras {theirs}, {way_out}. To carry the weights "
        "over, load them in the Keras that wrote them, and pass its model's get_weights() to this "
        "one's set_weights."
    )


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


def is_optimizer(node: Node) -> bool:
    return TRAINED in node.children and "_iterations" in node.children


def lists(nodes: Sequence[Node], optimizer: Node) -> dict[str, int]:
    """The children of a saved optimizer that are lists."""
    return {
        name: child
        for name, child in optimizer.children.items()
        if nodes[child].children and all(map(str.isdecimal, nodes[child].children))
    }


def reorder(nodes: Sequence[Node], optimizer: int, restored: Sequence[int | None]) -> None:
    """Put a saved optimizer's lists in the order of the live one's variables, which may differ.

    `restored` has the node that each of those was restored from. The others keep their order.
    """
    saved = dict(nodes[nodes[optimizer].children[TRAINED]].children)
    places = {node: place for place, node in saved.items()}
    free = (place for place, node in saved.items() if node not in restored)
    order = {
        str(i): places[node] if node in places else next(free, None)
        for i, node in enumerate(restored)
    }
    if all(new == old for new, old in order.items()):
        return
    listed, moved = lists(nodes, nodes[optimizer]), set[int]()
    for child in {child for name, child in listed.items() if name != _ALL}:
        if (items := nodes[child].children).keys() <= saved.keys():
            before = dict(items)
            moved.update(before.values())
            items.clear()
            items.update({new: before[old] for new, old in order.items() if old in before})
    everything = nodes[listed[_ALL]].children if _ALL in listed else {}
    for place in [place for place, node in everything.items() if node in moved]:
        del everything[place]
