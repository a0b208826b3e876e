"""PerReplica: one value for each replica of this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError
from tfmini._core.spec import TypeSpec, type_spec_from_value
from tfmini._core.tensor import Tensor

_NO_TENSOR = (
    "is a PerReplica, which holds a value for each replica and is no tensor. Pass it to "
    "strategy.run in `args`, or combine it with strategy.reduce or strategy.gather."
)


class DistributedValues(Composite):
    """The base of whatever holds a value for each replica.

    >>> isinstance(tf.ones([]), tf.distribute.DistributedValues)
    False
    """


class PerReplica(DistributedValues):
    """What a distributed dataset or `strategy.run` gives. `values` has an item for each replica."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple(values)

    def _components(self) -> Sequence[Any]:
        return self.values

    def _with_components(self, components: Sequence[object]) -> PerReplica:
        return PerReplica(components)

    @property
    def _type_spec(self) -> PerReplicaSpec:
        return PerReplicaSpec(*map(type_spec_from_value, self.values))

    def _printed(self) -> dict[str, Any]:
        return {str(replica): value for replica, value in enumerate(self.values)}

    @property
    def dtype(self) -> Any:
        return self.values[0].dtype

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        raise ArgumentError(_NO_TENSOR)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no `{name}` here: this {_NO_TENSOR}")

    def __repr__(self) -> str:
        return f"PerReplica({', '.join(map(repr, self.values))})"


class PerReplicaSpec(TypeSpec):
    """The type of a PerReplica, as a distributed dataset's `element_spec` gives it."""

    def __init__(self, *specs: Any) -> None:
        self._specs = specs

    def _template(self) -> PerReplica:
        return PerReplica([spec._template() for spec in self._specs])

    def _serialize(self) -> tuple[TypeSpec, ...]:
        return self._specs


def select(structure: object, count: int, op: str) -> list[Any]:
    """`structure` as each of `count` replicas sees it."""
    leaves = nest.flatten(structure)
    spread = [leaf for leaf in leaves if isinstance(leaf, PerReplica)]
    for leaf in spread:
        if len(leaf.values) != count:
            raise ArgumentError(
                f"{op}: a PerReplica has {len(leaf.values)} values, but this strategy runs {count} "
                "here. Use the strategy that made it."
            )
    if not spread:  # a list that a step appends to must stay the caller's own
        return [structure] * count
    if isinstance(structure, PerReplica):
        return list(structure.values)
    columns = [select(child, count, op) for child in nest.children(structure) or ()]
    return [nest.rebuild(structure, list(row)) for row in zip(*columns)]


def regroup(structures: Sequence[object], op: str) -> Any:
    """One structure, with a PerReplica wherever the replicas' own hold different objects."""
    if len(structures) == 1:
        return structures[0]
    for replica, other in enumerate(structures):
        if found := nest.mismatch(structures[0], other, True, False):
            raise ArgumentError(
                f"{op}: replicas 0 and {replica} nest their results apart: {found}."
            )
    return nest.map_structure(
        lambda *row: row[0] if all(leaf is row[0] for leaf in row) else PerReplica(row), *structures
    )
