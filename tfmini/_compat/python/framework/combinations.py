"""How the test suites of TensorFlow's libraries run a test in several modes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import re
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from absl.testing import parameterized

import tfmini as tf

Combination: TypeAlias = dict[str, Any]
OptionalParameter = str  # a test gets only the parameters that it names


def combine(**kwargs: object) -> list[Combination]:
    names = sorted(kwargs)
    choices = (each if isinstance(each, list) else [each] for each in map(kwargs.get, names))
    return [dict(zip(names, row)) for row in itertools.product(*choices)]


def times(*combined: Sequence[Combination]) -> list[Combination]:
    return [{k: v for part in row for k, v in part.items()} for row in itertools.product(*combined)]


class NamedObject:
    def __init__(self, name: str, obj: Any) -> None:
        self._name, self._obj = name, obj

    def __getattr__(self, name: str) -> object:
        return getattr(self._obj, name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._obj(*args, **kwargs)

    def __iter__(self) -> Iterator[object]:
        return iter(self._obj)

    def __repr__(self) -> str:
        return self._name


class TestCombination:
    def context_managers(self, kwargs: Combination) -> list[contextlib.AbstractContextManager[Any]]:
        return [tf.Graph().as_default()] if kwargs.get("mode") == "graph" else []


def _generate(combinations: Sequence[Combination], test_combinations: Sequence[Any]) -> Any:
    def running(test: Callable[..., None], **fixed: object) -> Callable[..., None]:
        def run(self: unittest.TestCase, **given: object) -> None:
            given, wanted = fixed | given, inspect.signature(test).parameters
            with contextlib.ExitStack() as stack:
                for each in test_combinations:
                    for manager in each.context_managers(dict(given)):
                        stack.enter_context(manager)
                test(self, **{k: _made(v) for k, v in given.items() if k in wanted})

        run.__name__ = test.__name__
        return run

    def decorate(test: Any) -> Any:
        if not isinstance(test, type):
            named = [{**each, "testcase_name": _name(each)} for each in combinations]
            return parameterized.named_parameters(named)(running(test))
        for name, method in list(vars(test).items()):
            if name.startswith("test") and inspect.isfunction(method):
                delattr(test, name)
                for each in combinations:
                    setattr(test, name + _name(each), running(method, **each))
        return test

    return decorate


def _name(combination: Combination) -> str:
    words = (
        (key, re.sub(r"0[xX]\w+", str(at), str(value)))
        for at, (key, value) in enumerate(combination.items())
    )
    return "_".join(["_test", *(re.sub(r"[\W_]", "", word) for pair in words for word in pair)])


class _NamedStrategy(NamedObject): ...


def _made(value: object) -> object:
    return value() if isinstance(value, _NamedStrategy) else value


generate = functools.partial(_generate, test_combinations=(TestCombination(),))
default_strategy = _NamedStrategy("Default", tf.distribute.get_strategy)
one_device_strategy = _NamedStrategy("OneDeviceCPU", lambda: tf.distribute.OneDeviceStrategy("CPU"))
mirrored_strategy_with_one_cpu, mirrored_strategy_with_two_cpus = (
    _NamedStrategy(
        f"Mirrored{len(cpus)}CPUs", functools.partial(tf.distribute.MirroredStrategy, cpus)
    )
    for cpus in (["CPU:0"], ["CPU:0", "CPU:1"])
)


def __getattr__(name: str) -> _NamedStrategy:
    """The other strategies need accelerators or clusters, so their tests are skipped."""
    if not re.search("_strategy|_mirrored", name):
        raise AttributeError(name)
    return _NamedStrategy(
        name, functools.partial(unittest.TestCase().skipTest, f"It needs {name}.")
    )
