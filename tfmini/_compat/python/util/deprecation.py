"""Marks for TensorFlow's warnings and its documentation. tfmini gives neither."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
silence = contextlib.nullcontext


def do_not_generate_docs(obj: T) -> T:
    return obj


def deprecated(*args: object, **kwargs: object) -> Callable[[T], T]:
    return do_not_generate_docs


def deprecated_alias(deprecated_name: str, name: str, func_or_class: T, **_: bool) -> T:
    return func_or_class


deprecated_args = deprecated_arg_values = deprecated_endpoints = deprecated
do_not_doc_inheritable = do_not_doc_in_subclasses = doc_private = do_not_generate_docs
doc_in_current_and_subclasses = for_subclass_implementers = do_not_generate_docs
