"""The one way to an executable: lower a function, then find it in memory, on disk or through XLA.

XLA compiles on other threads than the caller's, so that Ctrl-C returns at once. They are no
daemons, since a process that exits around a thread inside XLA aborts.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import gc
import hashlib
import os
import pickle
import platform
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeAlias, cast

import jax
import jax.extend.core
from jax.interpreters import mlir

from tfmini._core import devices, limits
from tfmini._core.errors import UnimplementedError
from tfmini._engine import denormals, disk
from tfmini._engine.scratch import Scratch

Options: TypeAlias = dict[str, bool | int | str]

# The settings of JAX that reach XLA beside the lowered text.
_SETTINGS = """jax_disable_most_optimizations jax_optimization_level jax_memory_fitting_level
    jax_exec_time_optimization_effort jax_memory_fitting_effort""".split()  # noqa: SIM905
_FORMAT = 2  # of the entries on disk
DETERMINISTIC = "xla_gpu_deterministic_ops"
_lacking: set[str] = set()  # options that this XLA does not have
_loaded: weakref.WeakValueDictionary[str, Loaded] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def call_rules() -> Iterator[None]:
    """What the call of an executable assumes of JAX."""
    with jax.enable_x64(True), jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        yield


@contextlib.contextmanager
def kernel_rules() -> Iterator[None]:
    """What kernels assume of JAX, whatever the user has configured."""
    with (
        call_rules(),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.check_tracer_leaks(False),  # a frame keeps the registers of a branch after its trace
    ):
        yield


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Lowering and importing make many objects and free few, so seeking garbage then is wasted."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


# It gives its first operand, and has JAX take the others for used. `keep_unused` would do that too,
# but JAX 0.12 then holds on to the executable.
_USING = jax.extend.core.Primitive("using")
_USING.def_abstract_eval(lambda first, *_: first)
mlir.register_lowering(_USING, lambda _, first, *others: [first])


def lower(
    function: Callable[..., Any],
    types: Sequence[Any],
    platforms: tuple[str, ...] | None = None,
    **jit_options: Any,
) -> jax.stages.Lowered:
    """Every argument stays, if there is a result: one that is only donated must be there."""

    def main(*arrays: jax.Array) -> object:  # a new function, or JAX's caches would outlive it
        results, tree = jax.tree.flatten(function(*arrays))
        results[:1] = [_USING.bind(first, *arrays) for first in results[:1]]
        return jax.tree.unflatten(tree, results)

    devices.refuse_after_fork("Compiling")
    with kernel_rules(), jax.no_tracing(False), jax.core.eval_context(), without_collections():
        return jax.jit(main, **jit_options).trace(*types).lower(lowering_platforms=platforms)


class Loaded:
    """An executable, which equal programs share while any of them holds it."""

    def __init__(self, executable: jax.stages.Compiled, on: Sequence[jax.Device]) -> None:
        self.executable = executable
        sizes = executable.memory_analysis() if on[0].platform == "cpu" and len(on) == 1 else None
        self.scratch = sizes and Scratch.of_size(sizes.temp_size_in_bytes)
        # Loaded code takes about 3 memory mappings, and 2 more for each fusion.
        self.mappings = 3 + 2 * (executable.as_text() or "").count(" fusion(")


def compile_lowered(
    lowered: jax.stages.Lowered, on: Sequence[jax.Device], options: Options
) -> Future[Loaded]:
    """Begin an executable for these devices."""
    settings, found = [jax.config.values.get(name) for name in _SETTINGS], Future[Loaded]()

    def work() -> None:
        try:
            found.set_result(_load(lowered, on, options, settings))
        except BaseException as error:
            found.set_exception(error)

    if threading.main_thread().is_alive():
        threading.Thread(target=work, name="tfmini compiler", daemon=False).start()
    else:  # the process is on its way out
        work()
    return found


def _load(
    lowered: jax.stages.Lowered, on: Sequence[jax.Device], options: Options, settings: list[object]
) -> Loaded:
    text = lowered.as_text()  # and not the ops' ids, under which a kernel may change
    if re.search(r"python_\w*callback", text):  # it calls this process's own Python objects
        with kernel_rules():
            return Loaded(_compile(lowered, options), on)
    shape = lowered.args_info, lowered.out_tree, [(d.id, d.device_kind) for d in on]
    flags = options, settings, os.environ.get("XLA_FLAGS"), on[0].client.platform_version
    key = hashlib.sha256(repr((_FORMAT, _machine(), flags, shape, text)).encode()).hexdigest()
    loaded = _loaded.get(key)
    if loaded is None:
        with kernel_rules():
            loaded = _loaded[key] = Loaded(_stored_or_compiled(key, lowered, on, options), on)
    return loaded


def _automatic_layout() -> object:
    """JAX 0.12 knows it by identity, so an executable from disk must not bring a copy."""
    return getattr(jax.typeof(0.0), "layout", None)


def _stored_or_compiled(
    key: str, lowered: jax.stages.Lowered, on: Sequence[jax.Device], options: Options
) -> jax.stages.Compiled:
    from jax.experimental import serialize_executable

    folder = disk.directory() if len({device.process_index for device in on}) == 1 else None
    if folder and (entry := disk.read(folder, key)):
        with contextlib.suppress(Exception):  # it is whole, but this JAX cannot load it
            trees = lowered.in_tree, lowered.out_tree
            return serialize_executable.deserialize_and_load(entry, *trees, on[0].client, on)
    executable = _compile(lowered, options)
    if folder:
        with contextlib.suppress(ValueError, RuntimeError, pickle.PicklingError):
            if (layout := _automatic_layout()) is not None:
                copyreg.pickle(type(layout), lambda _: (_automatic_layout, ()))
            disk.write(folder, key, serialize_executable.serialize(executable)[0])
    return executable


@denormals.flushed  # for the constants that XLA folds
def _compile(lowered: jax.stages.Lowered, options: Options) -> jax.stages.Compiled:
    """An XLA that lacks an option goes without, unless results depend on it."""
    while True:
        given = {name: value for name, value in options.items() if name not in _lacking}
        try:
            return lowered.compile(cast(Any, given or None))
        except jax.errors.JaxRuntimeError as error:
            refused = [name for name in given if name in str(error)]
            if not refused:
                raise
            if DETERMINISTIC in refused:
                raise UnimplementedError(
                    f"enable_op_determinism: the XLA of JAX {jax.__version__} lacks the option "
                    f"{DETERMINISTIC}. Install another JAX, or do without determinism."
                ) from error
            _lacking.update(refused)


@functools.cache
def _machine() -> tuple[object, ...]:
    """All that decides XLA's code for a CPU. It splits loops by the number of cores."""
    described = Path("/proc/cpuinfo")
    text = described.read_text() if described.exists() else platform.node()
    features = sorted(set(re.findall(r"^(?:model name|flags|Features|CPU part).*", text, re.M)))
    versions = jax.__version__, jax.lib.__version__, platform.python_version()
    return *versions, platform.machine(), features or text, limits.cores()
