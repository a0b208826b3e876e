"""A SavedModel's folder: the user's files in it, links, and saves that do not finish."""

import errno
import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfmini as tf
from tfmini._saved_model import publishing
from tfmini_tests.saved_model.test_saved_model import edited
from tfmini_tests.support import raises

save, load = tf.saved_model.save, tf.saved_model.load
MINE = ["notes", "assets/logo", "assets/deep/logo", "variables/notes", "variables/variables.txt"]
OWN = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
FOLDERS = ["assets", "variables"]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="They make links.")


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[True, False], ids=["links", "no links"])
def _any_system(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(publishing, "_has_links", lambda _: False)


def reading(*paths):
    module = tf.Module()
    module.files = [*map(tf.saved_model.Asset, paths)]
    module.read = tf.function(lambda: [*map(tf.io.read_file, module.files)], input_signature=[])
    return module


def version(n):
    """A model with `n` in its graph, its variable and its asset."""
    tf.io.write_file(f"source{n}/words", str(n))
    module = reading(f"source{n}/words")
    module.w, module.constant = tf.Variable(n), tf.function(lambda: tf.constant(n), [])
    return module


def version_in(folder):
    loaded = load(folder)
    (n,) = {int(loaded.w), int(loaded.constant()), int(loaded.read()[0].numpy())}
    return n


def contents(folder):
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def laid_out(layout):
    """Version 1 in m, whose files or folders may be links into `blobs`."""
    save(version(1), "m" if layout == "files" else "blobs")
    links = {"linked files": [*OWN, "assets/words"], "linked folders": [OWN[0], *FOLDERS]}
    for name in links.get(layout, ()):
        (link := Path("m", name)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(f"blobs/{name}", link.parent))
    for name in MINE:
        tf.io.write_file(f"m/{name}", "mine")
    return contents("blobs")


def assert_untouched(folder, blobs):
    assert [Path(folder, name).read_text() for name in MINE] == ["mine"] * len(MINE)
    assert contents("blobs") == blobs


LAYOUTS = pytest.mark.parametrize("layout", ["files", "linked files", "linked folders"])


@LAYOUTS
@pytest.mark.usefixtures("_any_system")
def test_a_save_replaces_its_own_files_only(layout):
    blobs = laid_out(layout)
    assert version_in("m") == 1
    before = os.stat("m")
    for n in (2, 3):
        save(version(n), "m")
        assert version_in("m") == n
    assert_untouched("m", blobs)
    assert os.path.samestat(before, os.stat("m")) and not list(Path("m").glob(".*"))
    assert not any(Path("m", name).is_symlink() for name in OWN)


@pytest.mark.usefixtures("_any_system")
def test_an_earlier_models_shards_go_and_its_assets_stay():
    for name in ("fingerprint.pb", "variables/variables.data-00001-of-00002", "assets/earlier"):
        tf.io.write_file(name, "")
    save(tf.Module(), ".")
    assert sorted(contents(".")) == sorted([*OWN, "assets/earlier"])


def test_no_copy_replaces_an_asset_that_the_model_reads():
    tf.io.write_file("m/assets/words", "own"), tf.io.write_file("words", "other")
    model, before = reading("words", "m/assets/words"), os.stat("m/assets/words")
    for _ in range(2):
        save(model, "m")
        loaded = load("m")
        assert [text.numpy() for text in (*model.read(), *loaded.read())] == [b"other", b"own"] * 2
        model = loaded
    assert os.path.samestat(before, os.stat("m/assets/words"))
    assert sorted(os.listdir("m/assets")) == ["words", "words_1"]


@pytest.mark.slow
@LAYOUTS
@pytest.mark.usefixtures("_any_system")
def test_a_save_that_is_killed_at_any_step_leaves_a_whole_model(layout, monkeypatch):
    """What a kill would leave is copied before each change to the folder."""
    blobs, newer, copies = laid_out(layout), version(2), []

    def watched(change):
        def call(*arguments, **options):
            with monkeypatch.context() as patch:
                for name, real in changes.items():
                    patch.setattr(os, name, real)
                copies.append(shutil.copytree("m", f"killed{len(copies)}", symlinks=True))
            return change(*arguments, **options)

        return call

    names = ("replace", "rename", "unlink", "link", "symlink", "mkdir", "rmdir", "fsync")
    changes = {name: getattr(os, name) for name in names}
    with monkeypatch.context() as patch:
        for name, change in changes.items():
            patch.setattr(os, name, watched(change))
        save(newer, "m")
    seen = [*map(version_in, copies)]
    assert len(seen) > 20 and seen == sorted(seen) and set(seen) == {1, 2}
    for folder, n in zip(copies, seen):
        save(tf.Module(), folder)
        assert Path(folder, "assets/words").read_text() == str(n)
        assert not list(Path(folder).glob(".*"))
        assert_untouched(folder, blobs)


@pytest.mark.usefixtures("_any_system")
def test_a_save_that_fails_leaves_a_whole_model(monkeypatch):
    old, new, replace = version(1), version(2), os.replace

    def failing(*arguments):
        if next(calls) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(*arguments)

    for call in range(4):
        save(old, "m")
        calls = itertools.count(-call)
        with monkeypatch.context() as patch, raises(tf.errors.ResourceExhaustedError, "No space"):
            patch.setattr(os, "replace", failing)
            save(new, "m")
        assert version_in("m") in (1, 2)


def test_saves_at_once_take_turns():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda model: [save(model, "m") for _ in range(5)], map(version, (1, 2, 3))))
    assert version_in("m") in (1, 2, 3)
    assert sorted(contents("m")) == sorted([*OWN, "assets/words"])


@pytest.mark.parametrize("name", ["../../mine", "../mine", "{}/mine", "up/mine", "up/../m/mine"])
def test_a_name_in_the_graph_reaches_only_the_assets(name):
    name = name.format(os.getcwd())
    edited("odd", lambda meta: setattr(meta.asset_file_def[0], "filename", name))
    tf.io.write_file("mine", "private"), tf.io.write_file("m/mine", "private")
    os.symlink(os.getcwd(), "m/assets/up")
    with raises(tf.errors.PermissionDeniedError, "leads out of"):
        load("m")


def test_a_link_to_a_pipe_is_not_read():
    save(version(1), "m")
    os.mkfifo("pipe"), os.remove("m/assets/words"), os.symlink("../../pipe", "m/assets/words")
    with raises(tf.errors.DataLossError, "not a plain file"):
        load("m")
