"""The public names: all that are promised exist, are spelt as in TensorFlow, and are documented."""

import enum
import functools
import inspect
import re
from pathlib import Path

import pytest

import tfmini as tf
from docs import make_api
from tfmini_tests.support import ROOT, expect_none, raises

_TEXT = Path(__file__).with_name("names.txt").read_text()
GROUPS = {name: body.split() for name, body in re.findall(r"\[(\w+)\]([^[]*)", _TEXT)}
# Asking for these would load Keras, as the tests in with_keras/ do.
KERAS_NAMES = {
    name
    for names in GROUPS.values()
    for name in names
    if name.startswith(("keras.", "optimizers."))
}
# What tfmini has and TensorFlow lacks.
OWN_NAMES = {"tf.config.set_engine", "tf.config.set_runtime_checks", "tf.explain", "tf.to_jax"}
_MADE_FOR_USERS = """distribute.DistributedDataset distribute.ReplicaContext summary.SummaryWriter
    distribute.StrategyExtended experimental.DynamicRaggedShape experimental.RowPartition
    types.experimental.ConcreteFunction types.experimental.GenericFunction"""
_SHORTER = """Graph.as_graph_def compat.v1.train.AdamOptimizer compat.v1.train.Optimizer
    compat.v1.train.Saver.export_meta_graph"""
_LONGER = """all_variables initializers.he_normal initializers.he_uniform initializers.lecun_normal
    initializers.lecun_uniform"""
OTHER_SIGNATURES = {
    **{f"tf.{name}": "A function makes it." for name in _MADE_FOR_USERS.split()},
    **{f"tf.{name}": "Its seldom used arguments are left out." for name in _SHORTER.split()},
    **{f"tf.compat.v1.{name}": "It takes more than TensorFlow's." for name in _LONGER.split()},
    "tf.compat.v1.data.Iterator": "A function makes it.",
    "tf.compat.v1.logging.set_verbosity": "It is the logger's own method.",
    "tf.saved_model.SaveOptions": "It has no `extra_tags`.",
    "tf.test.TestCase.assertProtoEquals": "It has no `relative_tolerance`.",
    "tf.test.TestCase.assertRaisesIncompatibleShapesError": "The default is tfmini's class.",
    "tf.train.TrackableView.children": "The default is a string, and no member of an enum.",
    "tf.saved_model.LoadOptions": "It also takes `allow_file_ops`.",
    "tf.DType": "`handle_data` describes resource handles, which tfmini does not have.",
    "tf.TensorArraySpec.is_compatible_with": "Its argument is named as in every other spec.",
    "tf.Tensor": "Only ops make tensors.",
    "tf.autograph.experimental.set_loop_options": "None stands for an option that is not set.",
    "tf.data.Iterator": "Only `iter(dataset)` makes one.",
    "tf.io.gfile.GFile.readline": "It is the method of a Python file.",
    "tf.io.gfile.GFile.seek": "It is the method of a Python file.",
    "tf.nest.map_structure": "TensorFlow takes the same keywords through **kwargs.",
}
MISSING = object()


def find(root, path):
    try:
        return functools.reduce(getattr, path.removeprefix("tf.").split("."), root)
    except AttributeError:
        return MISSING


@pytest.fixture(scope="module")
def tensorflow():
    found = pytest.importorskip("tensorflow")
    assert found is not tf, "a test has loaded Keras into this process"
    return found


@pytest.mark.parametrize("group", GROUPS)
def test_promised_names_exist(group):
    names = [name for name in GROUPS[group] if name not in KERAS_NAMES]
    expect_none(name for name in names if find(tf, name) is MISSING)


def test_the_reference_is_current():
    if make_api.PAGE.read_text() != make_api.page():
        pytest.fail("Run `python docs/make_api.py`.")


def test_the_reference_gives_signatures_aliases_and_dtypes():
    lines = make_api.page().splitlines()
    (line,) = [line for line in lines if line.startswith("- `reverse(")]
    assert line.startswith("- `reverse(tensor, axis, name=None)` Reverse the order")
    assert "`tensor`: any." in line
    assert any(line.startswith("- `add(") and "Also `tf.math.add`" in line for line in lines)


def test_every_function_and_class_has_a_docstring():
    ours = {v: p for v, p in make_api.spellings().items() if v.__module__.startswith("tfmini")}
    expect_none(paths[0] for value, paths in ours.items() if not value.__doc__)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("reshap", ["tfmini has no tf.reshap", "tf.reshape"]),
        ("math.reduce_summ", ["tf.math.reduce_summ", "tf.math.reduce_sum"]),
        ("log", ["tf.math.log"]),
        ("relu", ["tf.nn.relu"]),
        ("lite", ["tfmini has no tf.lite", "tf.saved_model.save"]),
        ("experimental.dtensor", ["MirroredStrategy"]),
        ("experimental.numpy", ["jax.numpy"]),
        ("feature_column", ["FeatureSpace"]),
        ("linalg.LinearOperatorToeplitz", ["tf.linalg.solve"]),
        ("distribute.ParameterServerStrategy", ["MultiWorkerMirroredStrategy"]),
    ],
)
def test_a_missing_name_says_so_and_suggests_others(path, words):
    with raises(AttributeError, *words):
        functools.reduce(getattr, path.split("."), tf)


def test_only_a_likely_typo_gets_a_guess():
    with pytest.raises(AttributeError, match=r"^tfmini has no tf.image.random_colour.$"):
        tf.image.random_colour  # noqa: B018


def test_every_namespace_reports_missing_names():
    for path, _ in make_api.namespaces():
        module = tf if path == "tf" else find(tf, path)
        with pytest.raises(AttributeError, match="tfmini has no tf.*no_such_name"):
            module.no_such_name  # noqa: B018
        assert not hasattr(module, "__wrapped__")


def test_only_tensorflows_names_are_exported(tensorflow):
    paths = {f"{path}.{name}" for path, members in make_api.namespaces() for name in members}
    expect_none({path for path in paths if find(tensorflow, path) is MISSING} ^ OWN_NAMES)


def test_tensorflows_aliases_exist(tensorflow):
    exported = [find(tensorflow, path) for paths in make_api.spellings().values() for path in paths]
    identities = {id(value) for value in exported if value is not MISSING}
    lacking = [
        f"{path}.{name}"
        for path, members in make_api.namespaces()
        # These two repeat much of the rest, and tfmini offers only a few of their names.
        if not path.startswith("tf.compat.v") and find(tensorflow, path) is not MISSING
        for name, value in vars(tensorflow if path == "tf" else find(tensorflow, path)).items()
        if id(value) in identities and name not in members and name[0] != "_"
    ]
    expect_none(lacking)


def _parameters(function):
    """Names and defaults, in a form that compares across the two libraries."""

    def plain(default):
        if isinstance(default, enum.Enum) or type(default).__name__ == "DType":
            return default.name
        return getattr(default, "__name__", "an object") if " at 0x" in repr(default) else default

    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        stars.get(p.kind) or (p.name if p.default is p.empty else (p.name, plain(p.default)))
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def _pairs(tensorflow):
    """Each function, class and method, with TensorFlow's of the same name."""
    for value, paths in make_api.spellings().items():
        # TensorFlow 1's spelling of a name may have another signature, so it is checked too.
        for path in {id(find(tensorflow, path)): path for path in reversed(paths)}.values():
            if (theirs := find(tensorflow, path)) is MISSING:
                continue
            if not (inspect.isclass(value) and issubclass(value, Exception | enum.Enum)):
                yield path, value, theirs
            for name, method in make_api.methods(value).items() if inspect.isclass(value) else ():
                if callable(method) and path == paths[0] and hasattr(theirs, name):
                    yield f"{path}.{name}", method, getattr(theirs, name)


def test_signatures_are_tensorflows(tensorflow):
    different = []
    for path, ours, theirs in _pairs(tensorflow):
        try:
            expected = _parameters(theirs)
        except (TypeError, ValueError):
            continue  # written in C++
        if (
            ["*", "**"] not in (expected, _parameters(ours))
            and path not in OTHER_SIGNATURES
            # These take their hints as *hints and **named, and no default `name` has an effect.
            and ".LinearOperator" not in path
            and _parameters(ours) != expected
        ):
            different.append(f"{path}\n    {_parameters(ours)}\n    {expected}")
    expect_none(different)


def test_an_editor_completes_the_names_that_load_on_first_use():
    jedi = pytest.importorskip("jedi")
    project = jedi.Project(ROOT)
    for start, name in [("Ragged", "RaggedTensor"), ("data.Dataset.shu", "shuffle")]:
        script = jedi.Script(f"import tfmini as tf\ntf.{start}", project=project)
        assert name in [each.name for each in script.complete()]
