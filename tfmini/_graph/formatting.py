"""tf.strings.format: the text of tf.print, as a tensor."""

from __future__ import annotations

import numpy as np

from tfmini._core import nest
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import EACH, string
from tfmini._core.errors import ArgumentError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.printing import summary


def _ragged(flat: Array, levels: list[Array], start: int, stop: int, edge: int) -> str:
    def item(i: int) -> str:
        if levels:
            return _ragged(flat, levels[1:], levels[0][i], levels[0][i + 1], edge)
        if isinstance(flat[i], np.ndarray):
            return _ragged(flat[i], [], 0, len(flat[i]), edge)
        return summary(flat[i], edge).replace('"', "'")

    whole = range(start, stop)
    if edge < 0 or len(whole) <= 2 * edge:
        return f"[{', '.join(map(item, whole))}]"
    return f"[{', '.join([*map(item, whole[:edge]), '...', *map(item, whole[-edge:])])}]"


def _kernel(
    xp: Namespace, *arrays: Array, parts: tuple[str, ...], depths: tuple[int, ...], edge: int
) -> bytes:
    given, texts = iter(arrays), []
    for depth in depths:
        flat, levels = next(given), [next(given) for _ in range(depth)]
        if levels:
            texts.append(_ragged(flat, levels, 0, len(levels[0]) - 1, edge))
        else:
            texts.append(summary(flat[()], edge))
    return "".join(part + text for part, text in zip(parts, [*texts, ""])).encode()


_FORMAT = Op(
    "format",
    {"*inputs": EACH},
    lambda *_, **__: Value(string, ()),
    _kernel,
    runs_on="host",
    id="string_format",
)


@dispatchable
def format(
    template: str,
    inputs: object,
    placeholder: str = "{}",
    summarize: int = 3,
    name: str | None = None,
) -> Tensor:
    """`template` with a tensor in each placeholder, showing `summarize` entries at each end.

    >>> tf.strings.format("x is {}", tf.range(10)).numpy()
    b'x is [0 1 2 ... 7 8 9]'
    """
    items, parts = nest.listed(inputs), tuple(template.split(placeholder))
    if len(parts) != len(items) + 1:
        raise ArgumentError(
            f"format: `template` has {len(parts) - 1} of {placeholder!r} for {len(items)} `inputs`."
        )
    depths = tuple(getattr(item, "ragged_rank", 0) for item in items)
    tensors = [x for item, k in zip(items, depths) for x in (item._components() if k else [item])]
    return _FORMAT(*tensors, parts=parts, depths=depths, edge=int(summarize))
