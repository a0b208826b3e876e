"""tf.test.TestCase: absltest's, with assertions about tensors."""

from __future__ import annotations

import contextlib
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from absl.testing import absltest

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.devices import device
from tfmini._core.dtypes import DTypeLike, as_dtype, bfloat16
from tfmini._core.errors import InvalidArgumentError, OpError, brief
from tfmini._core.op import Array
from tfmini._core.tensor import converts_to_tensor
from tfmini._graph.v1.graph import Graph, reset_default_graph
from tfmini._graph.v1.session import Session, SparseTensorValue
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.ragged import RaggedTensor
from tfmini._ops.random.state import set_seed
from tfmini._ops.sparse.tensor import SparseTensor

_SEED = 87654321  # TensorFlow's
Expected: TypeAlias = str | Callable[[Any], object]  # a pattern of the message, or a test of it


class IndexedSlicesValue(NamedTuple):
    """What `evaluate` makes of IndexedSlices."""

    values: Array
    indices: Array
    dense_shape: Array


def _value(x: object) -> Any:
    if isinstance(x, SparseTensor | IndexedSlices):
        kind: Any = SparseTensorValue if isinstance(x, SparseTensor) else IndexedSlicesValue
        return kind(*[_value(getattr(x, field)) for field in kind._fields])
    if x is None or isinstance(x, RaggedTensor | np.ndarray | np.generic):
        return x
    return nest.map_structure(_value, x()) if callable(x) else as_tensor(x).numpy()


def _comparable(x: object) -> Array:
    """An array in which strings are bytes, and 16-bit floats are such as NumPy can compare."""
    x = as_tensor(x).numpy() if converts_to_tensor(x) else x
    array = np.asarray(x, object if isinstance(x, bytes) else None)
    if array.dtype.kind in "OSU":
        items = np.array(x, object) if isinstance(x, list | tuple) else array
        encoded = [s.encode() if isinstance(s, str) else s for s in items.ravel().tolist()]
        return np.fromiter(encoded, object, array.size).reshape(array.shape)
    return array.astype(np.float32) if array.dtype == bfloat16.numpy else array


def _pairs(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, Array, Array]]:
    """The arrays at each place in two structures, which must have the same shapes."""
    a, b = (x.to_list() if isinstance(x, RaggedTensor) else x for x in (a, b))
    named = [x._asdict() if hasattr(x, "_asdict") else x for x in (a, b)]
    if all(isinstance(x, Mapping) for x in named):
        if named[0].keys() != named[1].keys():
            raise AssertionError(
                f"a{path} has the keys {list(named[0])}, and b{path} has {list(named[1])}."
            )
        for key in named[0]:
            yield from _pairs(named[0][key], named[1][key], f"{path}[{key!r}]")
        return
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        raise ValueError(f"Only one of a{path} and b{path} is a dict.")
    if any(map(_is_uneven, (a, b))):
        if not (hasattr(a, "__len__") and hasattr(b, "__len__") and len(a) == len(b)):
            raise AssertionError(
                f"a{path} is {brief(a)} and b{path} is {brief(b)}, of another length."
            )
        for position, pair in enumerate(zip(a, b)):
            yield from _pairs(*pair, f"{path}[{position}]")
        return
    x, y = _comparable(a), _comparable(b)
    if x.shape != y.shape:
        raise AssertionError(
            f"Shape mismatch: a{path} has shape {x.shape}, and b{path} has {y.shape}."
        )
    yield path, x, y


def _is_uneven(x: object) -> bool:
    """Whether `x` is a sequence that no array of numbers or strings can hold."""
    if not isinstance(x, list | tuple):
        return False
    try:
        array = np.asarray(x)
    except (TypeError, ValueError):
        return True
    return array.dtype.hasobject and any(isinstance(i, Mapping | Composite) for i in array.flat)


def _opening(cached: bool, doc: str) -> Callable[..., AbstractContextManager[Session]]:
    def opened(
        self: TestCase,
        graph: Graph | None = None,
        config: object = None,
        use_gpu: bool = True,
        force_gpu: bool = False,
    ) -> Iterator[Session]:
        session = Session(graph=graph, config=config)
        if cached and self._session and self._session.graph is session.graph:
            session = self._session
        self._session = session if cached else self._session
        place = device("GPU:0" if force_gpu else "" if use_gpu else "CPU:0")
        with place, session.as_default(), graph.as_default() if graph else contextlib.nullcontext():
            yield session
        if not cached:
            session.close()

    opened.__doc__ = doc
    return contextmanager(opened)


def _ordering(holds: np.ufunc, sign: str) -> Callable[[Any, object, object], None]:
    def assertion(self: TestCase, a: object, comparison_target: object) -> None:
        bound = _comparable(self._fetched(comparison_target))
        self._assert_each(a, lambda x: holds(x, bound), f"{sign} {bound}")

    return assertion


class TestCase(absltest.TestCase):
    """A test case with assertions about tensors. Each test starts from the same seeds.

    >>> tf.test.TestCase().assertAllClose(tf.sqrt([2.0, 4.0]), [1.414214, 2])
    """

    _temp_dir: str | None = None
    _session: Session | None = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        set_seed(_SEED)
        reset_default_graph()

    def get_temp_dir(self) -> str:
        """A folder of this test's own, which goes when the test ends."""
        if self._temp_dir is None:
            self._temp_dir = self.enterContext(tempfile.TemporaryDirectory())
        return self._temp_dir

    def evaluate(self, tensors: object) -> Any:
        """A structure with NumPy's values in place of its tensors. Ragged ones stay as they are."""
        if isinstance(context.graph, Graph):
            with self.cached_session() as session:
                return session.run(tensors)
        return nest.map_structure(_value, tensors)

    session = _opening(False, "A new session, as a block's default. Eager ops stay eager.")
    cached_session = _opening(True, "As `session`, but the same one for as long as the graph is.")
    test_session = cached_session

    def _fetched(self, x: object) -> Any:
        return self.evaluate(x) if converts_to_tensor(x) and isinstance(context.graph, Graph) else x

    def _GetNdArray(self, a: object) -> Array:
        """The test cases of TensorFlow's libraries build their assertions on this."""
        a = self.evaluate(a) if converts_to_tensor(a) else a
        return np.array(a, object if _is_uneven(a) else None)

    def assertAllEqual(self, a: object, b: object, msg: str | None = None) -> None:
        """Shapes and elements are equal. NaN equals NaN, and a str its bytes."""
        for path, x, y in _pairs(self._fetched(a), self._fetched(b)):
            np.testing.assert_array_equal(x, y, f"a{path} is not b{path}. {msg or ''}")

    def assertAllClose(
        self, a: object, b: object, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """In two structures, shapes are equal and |a - b| <= atol + rtol * |b|."""
        for path, x, y in _pairs(self._fetched(a), self._fetched(b)):
            words = f"a{path} is not close to b{path}. {msg or ''}"
            np.testing.assert_allclose(x, y, rtol, atol, err_msg=words)

    def assertAllCloseAccordingToType(
        self,
        a: object,
        b: object,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        """assertAllClose, with the tolerances of the coarser of the two dtypes."""
        a, b = np.asarray(self._fetched(a)), np.asarray(self._fetched(b))
        loose = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        rtols, atols = zip((rtol, atol), *[loose.get(x.dtype.name, (0, 0)) for x in (a, b)])
        self.assertAllClose(a, b, max(rtols), max(atols), msg)

    def assertNotAllEqual(self, a: object, b: object, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=f"The two are equal everywhere. {msg or ''}"):
            self.assertAllEqual(a, b)

    def assertNotAllClose(
        self, a: object, b: object, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        with self.assertRaises(AssertionError, msg=f"The two are close everywhere. {msg or ''}"):
            self.assertAllClose(a, b, rtol, atol)

    def _assert_each(self, target: object, holds: Callable[[Array], Array], claim: str) -> None:
        x = _comparable(self._fetched(target))
        if len(bad := np.argwhere(~holds(x))):
            self.fail(
                f"{len(bad)} of {x.size} elements are not {claim}. The first, at "
                f"{bad[0].tolist()}, is {x[tuple(bad[0])]}."
            )

    assertAllGreater = _ordering(np.greater, ">")
    assertAllGreaterEqual = _ordering(np.greater_equal, ">=")
    assertAllLess = _ordering(np.less, "<")
    assertAllLessEqual = _ordering(np.less_equal, "<=")

    def assertAllInRange(
        self,
        target: object,
        lower_bound: object,
        upper_bound: object,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        above = self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual
        above(target, lower_bound)
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: object, expected_set: Iterable[object]) -> None:
        members = _comparable(list(expected_set))
        self._assert_each(target, lambda x: np.isin(x, members), f"in {members.tolist()}")

    def assertNear(self, f1: object, f2: object, err: float, msg: str | None = None) -> None:
        x, y = float(self._fetched(f1)), float(self._fetched(f2))
        self.assertTrue(x == y or abs(x - y) <= err, f"{x} != {y} +/- {err}. {msg or ''}")

    def assertArrayNear(
        self, farray1: object, farray2: object, err: float, msg: str | None = None
    ) -> None:
        self.assertAllClose(farray1, farray2, 0, err, msg)

    def assertNDArrayNear(
        self, ndarray1: object, ndarray2: object, err: float, msg: str | None = None
    ) -> None:
        """The Euclidean distance is below `err`."""
        self.assertLess(np.linalg.norm(_comparable(ndarray1) - _comparable(ndarray2)), err, msg)

    def assertDTypeEqual(self, target: object, expected_dtype: DTypeLike) -> None:
        found = getattr(target, "dtype", None) or np.asarray(target).dtype
        self.assertEqual(as_dtype(found), as_dtype(expected_dtype))

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        """Two arrays or tensors have the same static shape."""
        self.assertEqual(tuple(input_a.shape), tuple(input_b.shape), msg)

    def assertDictEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """The values may be arrays or tensors."""
        values = [*a.values(), *b.values()]
        if any(converts_to_tensor(x) or isinstance(x, np.ndarray) for x in values):
            return self.assertAllEqual(a, b, msg)
        return super().assertDictEqual(a, b, msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: object, validate_message: object, msg: str | None = None
    ) -> None:
        """A protocol buffer equals another, or the one that a text spells."""
        from google.protobuf import text_format

        expected = expected_message_maybe_ascii
        if isinstance(expected, str | bytes):
            expected = text_format.Merge(expected, type(validate_message)())
        self.assertEqual(expected, validate_message, msg)

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: type[BaseException], expected_err_re_or_predicate: Expected
    ) -> Iterator[None]:
        """The block raises this, with a message that has the pattern or an error that passes."""
        with self.assertRaises(exception_type) as caught:
            yield
        if callable(expected_err_re_or_predicate):
            self.assertTrue(expected_err_re_or_predicate(caught.exception), repr(caught.exception))
        else:
            self.assertRegex(str(caught.exception), expected_err_re_or_predicate)

    def assertRaisesOpError(
        self, expected_err_re_or_predicate: Expected
    ) -> AbstractContextManager[None]:
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    def assertRaisesIncompatibleShapesError(
        self, exception_type: type[BaseException] = InvalidArgumentError
    ) -> AbstractContextManager[None]:
        pattern = "do not broadcast|must have the same shape"
        return self.assertRaisesWithPredicateMatch(exception_type, pattern)


def disable_with_predicate(pred: Callable[[], object], skip_message: str) -> Callable[..., Any]:
    """Decorate a test, so that it is skipped if `pred()` holds.

    >>> tf.test.disable_with_predicate(tf.test.is_built_with_rocm, "Not on AMD.")(abs)(-1)
    1
    """
    return absltest.skipIf(pred(), skip_message)


def main(argv: list[str] | None = None) -> None:
    """Run the tests of the main module.

    >>> tf.test.main()  # doctest: +SKIP
    """
    absltest.main(**{} if argv is None else {"argv": argv})
