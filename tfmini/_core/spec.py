"""Specs: the types of tensors and of composites, as signatures and datasets state them."""

from __future__ import annotations

import abc
from typing import Any

from tfmini._core import dtypes, hooks, tensor
from tfmini._core.composite import Composite
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, unknown


class TypeSpec(abc.ABC):
    """The type of a tensor or of a composite."""

    @abc.abstractmethod
    def _template(self) -> Any:
        """An object of this type with a TensorSpec in place of each tensor."""


class TensorSpec(TypeSpec):
    """A dtype and a static shape. A size given as a name is None, and one size in all arguments.

    >>> tf.TensorSpec([None, 3]).is_compatible_with(tf.ones([5, 3]))
    True
    >>> tf.TensorSpec(["batch", 3]).shape
    TensorShape([None, 3])
    """

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._names: dict[int, str] = {}
        if isinstance(shape, list | tuple):
            self._names = {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
            shape = [None if isinstance(size, str) else size for size in shape]
        for size_name in self._names.values():
            if not size_name.isidentifier():
                raise ValueError(
                    f"TensorSpec: {size_name!r} cannot name a size. Write an integer, None, or "
                    'a word such as "batch".'
                )
        self._shape, self._dtype, self._name = TensorShape(shape), dtypes.as_dtype(dtype), name

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def dtype(self) -> dtypes.DType:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec._written(), spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        same_dtype = self.dtype == getattr(spec_or_tensor, "dtype", None)
        return same_dtype and self.shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        same_dtype = isinstance(other, TensorSpec) and self.dtype is other.dtype
        return same_dtype and self.shape.is_subtype_of(other.shape)

    @property
    def value_type(self) -> type:
        return tensor.Tensor

    def _template(self) -> TensorSpec:
        return self

    def _written(self) -> tuple[Any, ...] | None:
        """The shape as it was given, names included."""
        sizes = self._shape._sizes
        return sizes and tuple(self._names.get(axis, size) for axis, size in enumerate(sizes))

    def _symbolic(self, named: dict[str, Any]) -> Shape:
        """The shape as rules take it. `named` keeps the symbol of each name."""
        sizes = self._written()
        return sizes and tuple(
            n if isinstance(n, int) else named.setdefault(n, unknown(n)) if n else unknown()
            for n in sizes
        )

    def _key(self) -> tuple[Any, ...]:
        return self._written(), self._dtype, self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _repr_html_(self) -> str | None:
        return hooks.html(self)

    def __repr__(self) -> str:
        shape = self._written() if self._names else self._shape
        return f"TensorSpec(shape={shape}, dtype={self._dtype!r}, name={self._name!r})"


def acts_as_variable(x: object) -> bool:
    """Whether `x` wraps a variable and says so, as a Keras variable does."""
    return hasattr(type(x), "_should_act_as_resource_variable")


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable, or a composite that stands for a tensor.

    >>> tf.is_tensor(tf.sparse.from_dense([0, 1])), tf.is_tensor(np.ones(2))
    (True, False)
    """
    acts_as_one = isinstance(x, tensor.TensorLike) or acts_as_variable(x)
    return acts_as_one or (isinstance(x, Composite) and x._is_tensor)
