"""Rounding to a few bits in floats, for training a model that will be quantised."""

from __future__ import annotations

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import float32
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.masks import where
from tfmini._ops.array.shapes import stop_gradient
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.rounding import floor


def _rounded(op: str, operands: list[Operand], rank: int, bits: int, narrow: bool) -> Tensor:
    x, low, high = (
        as_tensor(each, float32, op=op, argument=name)
        for each, name in zip(operands, ("inputs", "min", "max"))
    )
    if bits not in range(2, 17):
        raise must_be(op, "num_bits", bits, "from 2 to 16")
    needed = x.shape[-1:] if rank else []
    if not (low.shape.is_compatible_with(needed) and high.shape.is_compatible_with(needed)):
        raise ShapeError(
            f"{op}: `min` and `max` have shapes {low.shape} and {high.shape}, but need {needed}."
        )
    first, last, empty = float(narrow), 2.0**bits - 1, (low == 0) & (high == 0)
    step = where(empty, 1.0, (high - low) / (last - first))
    zero = floor(clip_by_value(first - low / step, first, last) + 0.5)  # 0 must stay exact
    least, most = (first - zero) * step, (last - zero) * step
    rounded = floor((clip_by_value(x, least, most) - least) / step + 0.5) * step + least
    through = where(empty, x, where(x < least, low, where(x > most, high, x)))
    return stop_gradient(where(empty, 0.0, rounded)) + (through - stop_gradient(through))


@dispatchable
def fake_quant_with_min_max_vars(
    inputs: Operand,
    min: Operand,
    max: Operand,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Round to `2**num_bits` levels from `min` to `max`; the gradient passes straight through.

    >>> tf.quantization.fake_quant_with_min_max_vars([0.4, 1.6, 9.0], 0.0, 3.0, 2).numpy().tolist()
    [0.0, 2.0, 3.0]
    """
    return _rounded("fake_quant_with_min_max_vars", [inputs, min, max], 0, num_bits, narrow_range)


@dispatchable
def fake_quant_with_min_max_vars_per_channel(
    inputs: Operand,
    min: Operand,
    max: Operand,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """The same, with a range for each place along the last axis.

    >>> quantize = tf.quantization.fake_quant_with_min_max_vars_per_channel
    >>> quantize([2.6, 2.6], [0.0, 0.0], [3.0, 6.0], 2).numpy().tolist()
    [3.0, 2.0]
    """
    op = "fake_quant_with_min_max_vars_per_channel"
    return _rounded(op, [inputs, min, max], 1, num_bits, narrow_range)


@dispatchable
def fake_quant_with_min_max_args(
    inputs: Operand,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """The same, for a range that is given as Python numbers."""
    op = "fake_quant_with_min_max_args"
    if not min < max:
        raise ArgumentError(f"{op}: `min` is {min}, but must be less than `max`, {max}.")
    return _rounded(op, [inputs, min, max], 0, num_bits, narrow_range)
