"""An optimizer's slots are saved by variable (tfmini's) or by kind (Keras's). Each reads both."""

from __future__ import annotations

from tfmini._core.trackable import VARIABLE_VALUE
from tfmini._saving.objects import SLOTS, VALUE, Node

# The attributes in which Keras's optimizers list each kind of slot.
_LISTS = {
    "_momentums": "momentum",
    "momentums": "momentum",
    "_velocities": "velocity",
    "_velocity_hats": "velocity_hat",
    "_average_gradients": "average_gradient",
    "_model_variables_moving_average": "average",
    "_accumulated_gradients": "gradient_accumulator",
}


def label(variable: Node) -> str:
    """The name under which an optimizer's `_slots` has those of a variable."""
    return variable.keys.get(VARIABLE_VALUE, "").removesuffix(VALUE)


def in_both_forms(nodes: list[Node]) -> list[Node]:
    """`nodes`, with further paths to the slots of each optimizer."""

    def added(children: dict[str, int]) -> int:
        nodes.append(Node(children, {}))
        return len(nodes) - 1

    for own, _ in nodes[:]:
        if SLOTS in own:
            groups = [nodes[group].children for group in nodes[own[SLOTS]].children.values()]
            for name, kind in _LISTS.items():
                if listed := {str(i): g[kind] for i, g in enumerate(groups) if kind in g}:
                    own.setdefault(name, added(listed))
        elif "_iterations" in own and "_trainable_variables" in own:
            lists = {kind: nodes[own[k]].children for k, kind in _LISTS.items() if k in own}
            trained = nodes[own["_trainable_variables"]].children
            own[SLOTS] = added({
                label(nodes[variable]): added({k: by[i] for k, by in lists.items() if i in by})
                for i, variable in trained.items()
            })  # fmt: skip
    return nodes
