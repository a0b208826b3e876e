"""Composite: whatever is made of tensors, and crosses graphs as those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from tfmini._core.spec import TypeSpec


class Composite:
    """Functions, branches, loops, tapes and datasets take it apart, and ops dispatch on it."""

    __slots__ = ()
    _is_tensor: ClassVar[bool] = False  # whether it stands for one tensor, as tf.is_tensor asks
    _to_dense: ClassVar[str] = "Pass a tensor."  # the way out, where an op has no handler for it

    def _components(self) -> Sequence[Any]:
        """The tensors inside, which may be nested."""
        raise NotImplementedError

    def _with_components(self, components: Sequence[Any]) -> Self:
        """A copy around other components, which may be any objects and are not checked."""
        raise NotImplementedError

    def _signature(self) -> Hashable:
        """What else a trace may assume. Composites that differ in it are traced apart."""
        return None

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
