"""What the current thread is doing: tracing, recording, placing."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Final, Literal

if TYPE_CHECKING:
    from collections import deque

    from tfmini._autodiff.backward import Recording
    from tfmini._core.devices import Device
    from tfmini._core.errors import Source
    from tfmini._core.state import Journal
    from tfmini._graph.graph import Graph
    from tfmini._graph.v1.session import Session


class _Context(threading.local):
    graph: Any = None  # the graph being traced
    left: Graph | None = None  # the graph that init_scope has stepped out of
    replaying: Source | None = None  # the line that new nodes stand for, while a graph is replayed
    tapes: tuple[Recording, ...] = ()  # the tapes that record, outermost first
    device: Device | Literal["host"] | None = None  # of the innermost tf.device scope
    unchecked: deque[Callable[[], None]] | None = None  # the checks that are deferred
    postponed: list[Callable[[], None]] | None = None  # effects of a call that may start again
    undo: Journal | None = None  # what the running call overwrote, should it fail
    scope = ""  # the names of the enclosing tf.name_scope blocks, each followed by a slash
    failures: list[tuple[Exception, Graph]] | None = None  # for tf.explain: the traces that failed
    strategy: Any = None  # the distribution strategy whose scope this is
    replica: Any = None  # the replica context, inside strategy.run
    turn: Any = None  # that replica's way through the step, where replicas take turns
    syncs_reads = False  # whether an ON_READ variable gives the value of all replicas together
    writer: Any = None  # the default one of summaries
    step: Any = None  # of summaries that name none
    records: Any = True  # the condition of tf.summary.record_if
    gradients: tuple[object, ...] = ()  # the code of the custom gradients that are being traced
    session: Session | None = None  # the default one


context = _Context()
HOST: Final = "host"  # as the device: run on NumPy and never compile, as input pipelines do


@contextmanager
def setting(owner: object = context, /, **fields: object) -> Iterator[None]:
    """Change fields of the context, or of another `owner`, for a block."""
    before = {name: getattr(owner, name) for name in fields}
    own = vars(owner)  # so that restoring is one call, which Ctrl-C cannot come before
    try:
        own.update(fields)
        yield
    finally:
        own.update(before)


def executing_eagerly() -> bool:
    """Whether ops run at once, and not into a graph.

    >>> tf.executing_eagerly(), bool(tf.function(tf.executing_eagerly)())
    (True, False)
    """
    return context.graph is None


def enclosing_graph() -> Any:
    """The tf.Graph that ops are being added to, or that holds the function that they go into."""
    graphs = context.graph.lineage() if context.graph else ()
    return next((each for each in graphs if not each.building_function), None)


def init_scope() -> AbstractContextManager[None]:
    """Run a block eagerly and off every tape, even while a function is traced.

    >>> with tf.init_scope():
    ...     tf.executing_eagerly()
    True
    """
    return setting(graph=None, tapes=(), left=context.graph or context.left)


def get_current_name_scope() -> str:
    """The names of the enclosing tf.name_scope blocks, with slashes between them.

    >>> with tf.name_scope("outer"), tf.name_scope("inner"):
    ...     tf.get_current_name_scope()
    'outer/inner'
    """
    return context.scope.removesuffix("/")
