"""Nests taken apart only as deep as another, and the paths to their leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from tfmini._core import nest
from tfmini._core.errors import ArgumentError, brief

Path: TypeAlias = tuple[object, ...]
Nest: TypeAlias = Any


def is_mapping(obj: object) -> bool:
    return isinstance(obj, Mapping)


def is_attrs(obj: object) -> bool:
    return hasattr(obj.__class__, "__attrs_attrs__")


def is_namedtuple(instance: object, strict: bool = False) -> bool:
    return isinstance(instance, tuple) and hasattr(instance, "_fields")


def sequence_like(instance: Nest, args: Nest) -> Nest:
    return nest.rebuild(instance, list(args))


def _yield_sorted_items(iterable: Nest) -> Iterator[tuple[object, Nest]]:
    items = nest.children(iterable, True) or ()
    return zip(nest.keys_of(iterable, len(items)), items)


def _yield_value(iterable: Nest) -> Iterator[Nest]:
    return iter(nest.children(iterable, True) or ())


def list_to_tuple(structure: Nest) -> Nest:
    if (items := nest.children(structure)) is None:
        return structure
    return sequence_like(
        () if isinstance(structure, list) else structure, map(list_to_tuple, items)
    )


def flatten_with_tuple_paths_up_to(
    shallow_tree: Nest, input_tree: Nest, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[Path, Nest]]:
    def below(shallow: Nest, tree: Nest, path: Path) -> Iterator[tuple[Path, Nest]]:
        nest.check_depth(len(path))
        mine, theirs = (nest.children(each, expand_composites) for each in (shallow, tree))
        if mine is None:
            yield path, tree
            return
        keys = list(nest.keys_of(shallow, len(mine)))
        if theirs is None or len(mine) != len(theirs) or not _alike(shallow, tree, check_types):
            raise ArgumentError(f"{brief(tree)} is not nested as {brief(shallow)} is.")
        for key, part, item in zip(keys, mine, theirs):
            yield from below(part, tree[key] if is_mapping(tree) else item, (*path, key))

    return list(below(shallow_tree, input_tree, ()))


def _alike(shallow: Nest, tree: Nest, check_types: bool) -> bool:
    if is_mapping(tree):
        return set(nest.keys_of(shallow, len(tree))) == set(tree)
    return not check_types or nest._label(shallow) == nest._label(tree)


def flatten_up_to(shallow_tree: Nest, input_tree: Nest, *args: bool, **kw: bool) -> list[Nest]:
    return [x for _, x in flatten_with_tuple_paths_up_to(shallow_tree, input_tree, *args, **kw)]


def flatten_with_tuple_paths(structure: Nest, expand_composites: bool = False) -> list[Nest]:
    return list(nest.with_paths(structure, expand_composites))


def flatten_with_joined_string_paths(
    structure: Nest, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Nest]]:
    found = nest.with_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), x) for path, x in found]


def yield_flat_paths(structure: Nest, expand_composites: bool = False) -> Iterator[Path]:
    return (path for path, _ in nest.with_paths(structure, expand_composites))


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Nest, func: Callable[..., object], *inputs: Nest, **kw: bool
) -> Nest:
    expand = kw.get("expand_composites", False)
    columns = [flatten_up_to(shallow_tree, each, **kw) for each in inputs]
    results = [func(*row) for row in zip(yield_flat_paths(shallow_tree, expand), *columns)]
    return nest.fill(shallow_tree, iter(results), expand)


def map_structure_with_tuple_paths(func: Callable[..., object], *inputs: Nest, **kw: bool) -> Nest:
    return map_structure_with_tuple_paths_up_to(inputs[0], func, *inputs, **kw)


def map_structure_up_to(
    shallow_tree: Nest, func: Callable[..., object], *inputs: Nest, **kw: bool
) -> Nest:
    return map_structure_with_tuple_paths_up_to(shallow_tree, lambda _, *x: func(*x), *inputs, **kw)


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Nest], Nest], structure: Nest, expand_composites: bool = False
) -> Nest:
    """`structure`, cut off wherever `traverse_fn` gives False for a part, or for one of its own."""
    wanted, items = traverse_fn(structure), nest.children(structure, expand_composites)
    if items is None or wanted is False:
        return wanted
    flags = [True] * len(items) if wanted is True else _yield_value(wanted)
    parts = [
        flag and get_traverse_shallow_structure(traverse_fn, item, expand_composites)
        for flag, item in zip(flags, items)
    ]
    return nest.rebuild(structure, parts)


assert_shallow_structure = flatten_up_to
_is_namedtuple, _sequence_like = is_namedtuple, sequence_like
