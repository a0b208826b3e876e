"""Discrete Fourier and cosine transforms, over the last axes."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import COMPLEX, DTypeSet, complex64, float32, float64, int32, int64
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import as_index, static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker, greater_of, one_index
from tfmini._ops.array.gather import as_indices, gather
from tfmini._ops.array.join import concat, unstack
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.roll import roll
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import rank, shape, size_along
from tfmini._ops.families import named
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.complex_numbers import complex as complex_of
from tfmini._ops.math.complex_numbers import real
from tfmini._ops.math.elementwise import maximum, rsqrt, sqrt
from tfmini._ops.math.reduce import all_axes
from tfmini._ops.math.trigonometry import cos, sin

SAMPLES = DTypeSet(float32, float64)


def _transforms(xp: Namespace) -> Any:
    return importlib.import_module("scipy.fft") if xp is np else xp.fft


def _count(x: Tensor, rank: int) -> Tensor:
    """How many numbers each transform of `x` covers."""
    return cast(math.prod(size_along(x, -1 - axis) for axis in range(rank)), x.dtype)


def _fft_kernel(xp: Namespace, x: Array, *, rank: int, inverse: bool) -> Array:
    module = _transforms(xp)
    return (module.ifftn if inverse else module.fftn)(x, axes=tuple(range(-rank, 0)))


def _fft_gradient(g: Tensor, *_: Tensor, rank: int, inverse: bool) -> Tensor:
    back = _FFT(g, rank=rank, inverse=not inverse)
    return back / _count(g, rank) if inverse else back * _count(g, rank)


def _rfft_rule(x: Value, *, rank: int) -> Value:
    sizes = rules.at_least(x.shape, rank, "input_tensor")
    bins = sizes and (*sizes[:-1], 0 if sizes[-1] == 0 else sizes[-1] // 2 + 1)
    return Value(complex64 if x.dtype is float32 else dtypes.complex128, bins)


def _rfft_gradient(g: Tensor, _: Tensor, x: Tensor, *, rank: int) -> Tensor:
    return real(_FFT(fitted(g, [size_along(x, -1)]), rank=rank, inverse=True)) * _count(x, rank)


def _irfft_rule(x: Value, *, length: Shape, rank: int) -> Value:
    sizes, count = rules.at_least(x.shape, rank, "input_tensor"), rules.only(length, "fft_length")
    return Value(x.dtype.real_dtype, sizes and (*sizes[:-1], count))


def _irfft_kernel(xp: Namespace, x: Array, *, length: tuple[int], rank: int) -> Array:
    return _transforms(xp).irfftn(x, (*x.shape[-rank:-1], *length), tuple(range(-rank, 0)))


def _irfft_gradient(g: Tensor, _: Tensor, x: Tensor, *, rank: int, **__: object) -> Tensor:
    """A bin counts twice if it stands for its mirror image too."""
    bins = create.range(size_along(x, -1), dtype=int64)
    weights = 1 + cast((bins > 0) & (2 * bins < size_along(g, -1)), g.dtype)
    spectrum = fitted(_RFFT(g, rank=rank), [size_along(x, -1)])
    return spectrum * cast(weights / _count(g, rank), x.dtype)


_FFT: Op = Op(
    "fft",
    {"input": COMPLEX},
    lambda x, *, rank, inverse: rules.at_least(x.shape, rank, "input"),
    _fft_kernel,
    gradients=[_fft_gradient],
    costly=True,
)
_RFFT = Op(
    "rfft",
    {"input_tensor": SAMPLES},
    _rfft_rule,
    lambda xp, x, *, rank: _transforms(xp).rfftn(x, axes=tuple(range(-rank, 0))),
    gradients=[_rfft_gradient],
    costly=True,
)
_IRFFT = Op(
    "irfft",
    {"input_tensor": COMPLEX},
    _irfft_rule,
    _irfft_kernel,
    indices=("length",),
    gradients=[_irfft_gradient],
    costly=True,
)


def _lengths(op: str, fft_length: Operand, rank: int) -> list[int | Tensor]:
    index = as_index(fft_length, op, "fft_length")
    if isinstance(index, Tensor):
        return list(unstack(cast(reshape(index, [rank]), int64)))
    if len(index) != rank or min(index) < 0:
        raise ShapeError(f"{op}: `fft_length` is {list(index)}, but must hold {rank} sizes.")
    return list(index)


def _over(rank: int, axes: str) -> list[Callable[..., Tensor]]:
    """fft, ifft, rfft and irfft over the last `rank` axes."""
    stem, outer = f"fft{rank}d" if rank > 1 else "fft", [2] * (rank - 1)

    def public(prefix: str, summary: str, size: int = 4, new_size: int = 4) -> Any:
        x = f"tf.ones({[*outer, size]}{'' if prefix == 'r' else ', tf.complex64'})"
        rename = named(prefix + stem, summary, f"tf.signal.{prefix}{stem}({x})", (*outer, new_size))
        return lambda function: dispatchable(rename(function))

    def transformed(x: Operand, inverse: bool) -> Tensor:
        hint = None if isinstance(x, np.ndarray) and x.dtype.kind == "c" else complex64
        return _FFT(as_tensor(x, hint=hint, op="fft", argument="input"), rank=rank, inverse=inverse)

    @public("", f"The discrete Fourier transform of complex numbers, over the last {axes}.")
    def forward(input: Operand, name: str | None = None) -> Tensor:
        return transformed(input, False)

    @public("i", f"The inverse of {stem}.")
    def backward(input: Operand, name: str | None = None) -> Tensor:
        return transformed(input, True)

    @public("r", f"{stem} of {_OF_REALS}", 8, 5)
    def from_real(
        input_tensor: Operand, fft_length: Operand | None = None, name: str | None = None
    ) -> Tensor:
        x = as_tensor(input_tensor, hint=float32, op="rfft", argument="input_tensor")
        x = x if fft_length is None else fitted(x, _lengths("rfft", fft_length, rank))
        return _RFFT(x, rank=rank)

    @public("ir", f"The inverse of r{stem}. An odd last size needs `fft_length`.", 5, 8)
    def to_real(
        input_tensor: Operand, fft_length: Operand | None = None, name: str | None = None
    ) -> Tensor:
        x = as_tensor(input_tensor, hint=complex64, op="irfft", argument="input_tensor")
        if fft_length is None:
            return _IRFFT(x, length=greater_of(2 * size_along(x, -1) - 2, 0), rank=rank)
        *others, length = _lengths("irfft", fft_length, rank)
        return _IRFFT(fitted(x, [*others, length // 2 + 1]), length=length, rank=rank)

    return [forward, backward, from_real, to_real]


_OF_REALS = "real numbers, cut or padded to `fft_length`, less the mirrored frequencies."
fft, ifft, rfft, irfft = _over(1, "axis")
fft2d, ifft2d, rfft2d, irfft2d = _over(2, "two axes")
fft3d, ifft3d, rfft3d, irfft3d = _over(3, "three axes")


def _shift(op: str, direction: int, *doc: Any) -> Callable[..., Tensor]:
    @dispatchable
    @named(op, *doc)
    def shift(x: Operand, axes: Operand | None = None, name: str | None = None) -> Tensor:
        x = as_tensor(x, op=op, argument="x")
        chosen = reshape(as_indices(all_axes(x) if axes is None else axes, op, "axes"), [-1])
        sizes = gather(shape(x), cast(chosen, int32) % maximum(rank(x), 1))
        return roll(x, sizes // 2 * direction, chosen)

    return shift


fftshift = _shift(
    "fftshift",
    1,
    "Roll frequency zero to the middle of some axes, or of all.",
    "tf.signal.fftshift([0, 1, 2, -2, -1])",
    [-2, -1, 0, 1, 2],
)
ifftshift = _shift(
    "ifftshift", -1, "The inverse of fftshift.", "tf.signal.ifftshift([-1, 0, 1])", [0, 1, -1]
)


def _cosine_rule(x: Value, *, least: int) -> Shape:
    sizes = rules.at_least(x.shape, 1, "input")
    if sizes is not None and is_known(sizes[-1]) and sizes[-1] < least:
        raise ShapeError(
            f"`input` has shape {show(sizes)}, but its last size must be {least} or more."
        )
    return sizes


_COSINE_INPUT = checker("dct", _cosine_rule, input=SAMPLES)


def _cosine_transform(x: Tensor, kind: int, orthonormal: bool) -> Tensor:
    count = size_along(x, -1)
    if kind == 1:
        return fitted(real(rfft(concat([x, x[..., -2:0:-1]], -1))), [count])
    length = cast(count, x.dtype)
    if kind == 4:
        odd = fitted(_cosine_transform(fitted(x, [2 * count]), 2, False)[..., 1::2], [count])
        return odd * rsqrt(2 * length) if orthonormal else odd
    places = cast(create.range(count, dtype=int64), x.dtype)
    turns = places * (math.pi / 2) / length
    twiddles = complex_of(2 * cos(turns), 2 * sin(turns))
    if kind == 2:
        y = real(fitted(rfft(x, [2 * count]), [count]) * conj(twiddles))
        return y * rsqrt(select(places == 0, 4 * length, 2 * length)) if orthonormal else y
    weights = sqrt(select(places == 0, length, length / 2)) if orthonormal else length
    return fitted(irfft(cast(x * weights, twiddles.dtype) * twiddles, [2 * count]), [count])


@dispatchable
def dct(
    input: Operand,
    type: int = 2,
    n: Operand | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The discrete cosine transform of type 1 to 4, over the last axis, cut or padded to `n`.

    >>> round(float(tf.signal.dct([1.0, 1.0, 1.0, 1.0], norm="ortho")[0]), 4)
    2.0
    """
    if axis != -1:
        raise NotImplementedError(
            f"dct: `axis` is {brief(axis)}, but must be -1. Use tf.transpose."
        )
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or (type == 1 and norm):
        raise ArgumentError(
            f"dct: `type` is {brief(type)} and `norm` {brief(norm)}, but they must be 1 to 4, and "
            "None or, from type 2 up, 'ortho'."
        )
    x = as_tensor(input, op="dct", argument="input")
    x = x if n is None else fitted(x, [one_index(n, "dct", "n", 1)])
    return _cosine_transform(_COSINE_INPUT(x, least=2 if type == 1 else 1), type, norm is not None)


@dispatchable
def idct(
    input: Operand,
    type: int = 2,
    n: Operand | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of dct: exactly with norm="ortho", and otherwise up to a factor.

    >>> round(float(tf.signal.idct([2.0, 0.0, 0.0, 0.0], norm="ortho")[3]), 4)
    1.0
    """
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)


def _along_axes(op: str, inverse: bool) -> Callable[..., Tensor]:
    @dispatchable
    @named(op, f"{op[:-2]} along each of `axes`, by default all, as NumPy's {op[:-1]}.")
    def transform(
        input_tensor: Operand,
        fft_length: Operand | None = None,
        axes: Operand | None = None,
        norm: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        x = as_tensor(input_tensor, hint=complex64, op=op)
        if norm not in _POWERS or (axes is None and x.ndim is None):
            raise ArgumentError(
                f"{op}: `norm` is {norm!r} and the shape {x.shape}, but it takes one of "
                f"{list(_POWERS)}, and needs `axes` where the rank is unknown."
            )
        found = range(x.ndim or 0) if axes is None else static_index(axes, op, "axes")
        lengths = None if fft_length is None else _lengths(op, fft_length, len(found))
        for at, axis in enumerate(found):
            x = MOVE_AXES(x, source=(axis,), destination=(-1,))
            x = _FFT(x if lengths is None else fitted(x, [lengths[at]]), rank=1, inverse=inverse)
            count = cast(size_along(x, -1), x.dtype.real_dtype)
            x *= cast(count ** (_POWERS[norm] * (1 if inverse else -1)), x.dtype)
            x = MOVE_AXES(x, source=(-1,), destination=(axis,))
        return x

    return transform


_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
fftnd, ifftnd = _along_axes("fftnd", False), _along_axes("ifftnd", True)
