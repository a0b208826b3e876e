"""Keras lists an optimizer's slots in the order of its variables, which may have changed."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini._checkpoint.objects import Node

TRAINED, _ALL = "_trainable_variables", "_variables"


def is_optimizer(node: Node) -> bool:
    return TRAINED in node.children and "_iterations" in node.children


def lists(nodes: Sequence[Node], optimizer: Node) -> dict[str, int]:
    """The children of a saved optimizer that are lists."""
    return {
        name: child
        for name, child in optimizer.children.items()
        if nodes[child].children and all(map(str.isdecimal, nodes[child].children))
    }


def reorder(nodes: Sequence[Node], optimizer: Node, restored: Sequence[int | None]) -> None:
    """Put a saved optimizer's lists in the order of the live one's variables.

    `restored` has the node that each of those was restored from. The others keep their order.
    """
    saved = dict(nodes[optimizer.children[TRAINED]].children)
    places = {node: place for place, node in saved.items()}
    free = (place for place, node in saved.items() if node not in restored)
    order = {
        str(i): places[node] if node in places else next(free, None)
        for i, node in enumerate(restored)
    }
    if all(new == old for new, old in order.items()):
        return
    listed, moved = lists(nodes, optimizer), set[int]()
    for child in {child for name, child in listed.items() if name != _ALL}:
        if (items := nodes[child].children).keys() <= saved.keys():
            before = dict(items)
            moved.update(before.values())
            items.clear()
            items.update({new: before[old] for new, old in order.items() if old in before})
    everything = nodes[listed[_ALL]].children if _ALL in listed else {}
    for place in [place for place, node in everything.items() if node in moved]:
        del everything[place]
