"""Composite: whatever is made of tensors, and crosses graphs as those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from tfmini._core.spec import TypeSpec


class Composite:
    """Functions, branches, loops, tapes and datasets take it apart, and ops dispatch on it.

    A subclass overrides the first three methods. Or it follows TensorFlow's protocol, and has only
    a `_type_spec`, with `_component_specs`, `_to_components` and `_from_components`.
    """

    __slots__ = ()
    _is_tensor: ClassVar[bool] = False  # whether it stands for one tensor, as tf.is_tensor asks
    _to_dense: ClassVar[Any] = "Pass a tensor."  # the way out, where an op has no handler for it

    def _components(self) -> Sequence[Any]:
        """The tensors inside, which may be nested."""
        return self._type_spec._parts_of(self)

    def _with_components(self, components: Sequence[Any]) -> Self:
        """A copy around other components, which may be any objects and are not checked."""
        return self._type_spec._around(components)

    def _signature(self) -> Hashable:
        """What else a trace may assume. Composites that differ in it are traced apart."""
        return self._type_spec if type(self)._components is Composite._components else None

    def _convert_variables_to_tensors(self) -> Composite:
        """What stands for it as a result or a loop variable, before its variables are read."""
        return self

    @property
    def _type_spec(self) -> TypeSpec:
        """Its type, as signatures and datasets state it."""
        raise TypeError(f"A {type(self).__name__} has no TypeSpec. Pass the tensors that it holds.")

    def _numpy(self) -> Any:
        """What Dataset.as_numpy_iterator gives for it."""
        return self

    def _printed(self) -> dict[str, Any] | None:
        """The fields that tf.print shows, if it can show this."""
        return None
