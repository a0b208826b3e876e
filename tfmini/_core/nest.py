"""Nested structures of lists, tuples, named tuples and mappings, and the tensors inside them."""

from __future__ import annotations

import collections
import contextlib
import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from tfmini._core.composite import Composite
from tfmini._core.errors import ArgumentError, brief

DEEPEST = 100


def children(structure: Any, expand_composites: bool = False) -> Sequence[Any] | None:
    """What `structure` holds, mappings in the order of their keys, or None for a leaf."""
    if isinstance(structure, list | tuple):
        return structure
    if isinstance(structure, Mapping):
        return [structure[key] for key in sorted_keys(structure)]
    if isinstance(structure, MappingView):
        return list(structure)  # type: ignore[call-overload]
    if isinstance(structure, Composite):  # a library's object may have a `_components` of its own
        return type(structure)._components(structure) if expand_composites else None
    return structure.__tf_flatten__()[1] if hasattr(type(structure), "__tf_flatten__") else None


def metadata(structure: Any) -> Hashable:
    """What two containers of one type must share, beside the number of their children."""
    if isinstance(structure, Mapping):
        return tuple(sorted_keys(structure))
    if isinstance(structure, Composite):
        return structure._signature()
    return structure.__tf_flatten__()[0] if hasattr(type(structure), "__tf_flatten__") else None


def sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise ArgumentError(
            f"nest: the keys {brief(list(mapping))} cannot be sorted. Use keys of one type."
        ) from None


def rebuild(structure: Any, items: list[Any]) -> Any:
    """A container like `structure` whose children are `items`."""
    kind = structure.__class__  # which for a proxy is that of its container
    if isinstance(structure, list | tuple):
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted_keys(structure), items))
        ordered = {key: by_key[key] for key in structure}
        if isinstance(structure, collections.defaultdict):
            return kind(structure.default_factory, ordered)
        return ordered if kind is dict else _mapping_like(structure, ordered)
    if hasattr(kind, "__tf_flatten__"):
        return kind.__tf_unflatten__(metadata(structure), tuple(items))
    return structure._with_components(items) if isinstance(structure, Composite) else items


def _mapping_like(structure: Mapping[Any, Any], items: dict[Any, Any]) -> Mapping[Any, Any]:
    """A class of the user's may take a dict, take its keys by name, or take something else."""
    kind: Any = structure.__class__

    def copied() -> Any:
        made = copy.copy(structure)
        for key, item in items.items():
            made[key] = item  # type: ignore[index]
        return made

    copies = [copied] if isinstance(structure, dict | collections.UserDict) else []
    for make in (lambda: kind(items), lambda: kind(**items), *copies):
        with contextlib.suppress(TypeError, ValueError):
            made = make()
            if made.keys() == items.keys() and not any(made[key] is items for key in items):
                return made
    raise ArgumentError(
        f"nest: a {kind.__name__} cannot be made again from its items. Let its constructor take a "
        "dict, or pass dict(...) of it."
    )


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise ArgumentError(
            f"nest: a structure is nested more than {DEEPEST} deep, or contains itself."
        )


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a list, a tuple, a mapping, or an object with `__tf_flatten__`.

    >>> tf.nest.is_nested({"a": 1}), tf.nest.is_nested("a")
    (True, False)
    """
    return children(seq) is not None


def listed(items: Any) -> list[Any]:
    """An argument that is one thing, or a list or tuple of them, as a list."""
    return list(items) if isinstance(items, list | tuple) else [items]


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves of a structure, mappings in the order of their keys.

    >>> tf.nest.flatten({"b": [2, 3], "a": 1})
    [1, 2, 3]
    """
    leaves: list[Any] = []
    _gather(structure, expand_composites, leaves, 0)
    return leaves


def _gather(structure: Any, expand: bool, leaves: list[Any], depth: int) -> None:
    items = children(structure, expand)
    if items is None:
        leaves.append(structure)
    else:
        check_depth(depth)
        for item in items:
            _gather(item, expand, leaves, depth + 1)


def without_variables(structure: Any) -> Any:
    """`structure`, once each composite in it has had its say on how its variables are read."""
    return map_structure(
        lambda x: x._convert_variables_to_tensors() if isinstance(x, Composite) else x, structure
    )


def keys_of(structure: Any, count: int) -> Sequence[Any]:
    """What each of the `count` children of a container is called."""
    if isinstance(structure, Mapping):
        return sorted_keys(structure)
    return getattr(structure, "_fields", range(count))


def with_paths(
    structure: Any, expand: bool = False, path: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each leaf, after the keys that lead to it."""
    check_depth(len(path))
    if (items := children(structure, expand)) is None:
        yield path, structure
    for key, item in zip(keys_of(structure, len(items)), items) if items else ():
        yield from with_paths(item, expand, (*path, key))


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """Put leaves into the shape of `structure`.

    >>> tf.nest.pack_sequence_as({"b": [0, 0], "a": 0}, [1, 2, 3])
    {'b': [2, 3], 'a': 1}
    """
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ArgumentError(
            f"pack_sequence_as: `structure` {brief(structure)} has {count} leaves, but "
            f"`flat_sequence` has {len(flat_sequence)}."
        )
    return fill(structure, iter(flat_sequence), expand_composites)


def fill(structure: Any, leaves: Iterator[Any], expand: bool = True) -> Any:
    """`pack_sequence_as` for a caller that has counted."""
    items = children(structure, expand)
    if items is None:
        return next(leaves)
    return rebuild(structure, [fill(item, leaves, expand) for item in items])


def mismatch(a: Any, b: Any, check_types: bool, expand: bool, depth: int = 0) -> str | None:
    """Say where two structures differ, if they do."""
    check_depth(depth)
    mine, theirs = children(a, expand), children(b, expand)
    if mine is None and theirs is None:
        return None
    if mine is None or theirs is None or len(mine) != len(theirs):
        return f"{brief(a)} against {brief(b)}"
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if set(a) != set(b):
            return f"the keys {brief(sorted_keys(a))} against {brief(sorted_keys(b))}"
    elif (check_types or isinstance(a, Composite)) and _label(a) != _label(b):
        return f"a {type(a).__name__} against a {type(b).__name__}"
    found = (mismatch(x, y, check_types, expand, depth + 1) for x, y in zip(mine, theirs))
    return next(filter(None, found), None)


def _label(container: Any) -> Any:
    own = metadata(container) if hasattr(type(container), "__tf_flatten__") else None
    return type(container).__name__, getattr(container, "_fields", own)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise unless two structures are nested alike.

    >>> tf.nest.assert_same_structure([1, {"a": 2}], ["x", {"a": None}])
    """
    if found := mismatch(nest1, nest2, check_types, expand_composites):
        raise ArgumentError(f"The two structures are not nested alike: {found}.")


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Apply `func` to the leaves of structures that are nested alike.

    >>> tf.nest.map_structure(max, {"a": 1, "b": [5]}, {"a": 2, "b": [3]})
    {'a': 2, 'b': [5]}
    """
    if not structure or not callable(func):
        raise ArgumentError("map_structure: pass a function and at least one structure.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(each, expand_composites) for each in structure]
    return fill(structure[0], iter([func(*row) for row in zip(*columns)]), expand_composites)
