"""Executables on disk: whatever is wrong with the directory or an entry costs only a compile."""

import errno
import gc
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfmini as tf
from tfmini._engine import compiler, disk
from tfmini_tests.support import run_python, values


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFMINI_CACHE", str(tmp_path))
    return tmp_path / "executables"


@pytest.fixture
def compiled(monkeypatch):
    """Calls a new function as a new process would, and says whether XLA had to compile it."""
    calls, compile = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *a: calls.append(0) or compile(*a))

    def call(factor=3):
        calls.clear(), compiler._loaded.clear(), gc.collect(0)
        function = tf.function(lambda x: x * factor, jit_compile=True)
        assert values(function(tf.constant([1, 2]))) == [factor, 2 * factor]
        return bool(calls)

    return call


def test_an_entry_is_private_and_serves_its_own_program_alone(folder, compiled):
    assert [compiled(), compiled(), compiled(4)] == [True, False, True]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {0o700, 0o600}


def test_the_default_place_and_the_switch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("TFMINI_CACHE")
    assert "tfmini" in disk.directory().parts
    monkeypatch.setenv("TFMINI_CACHE", "off")
    assert disk.directory() is None


DAMAGE = {
    "cut": lambda path, other: path.write_bytes(path.read_bytes()[:-9]),
    "empty": lambda path, other: path.write_bytes(b""),
    "changed": lambda path, other: path.write_bytes(path.read_bytes().replace(b"main", b"mein")),
    "another program's": lambda path, other: path.write_bytes(other.read_bytes()),
    "whole but no executable": lambda path, other: disk.write(path.parent, path.name[4:], b"x"),
    "open to others": lambda path, other: path.chmod(0o666),
    "a pipe": lambda path, other: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_entry_is_a_miss_and_is_replaced(name, folder, compiled):
    compiled()
    (path,) = folder.iterdir()
    compiled(4)
    DAMAGE[name](path, *(set(folder.iterdir()) - {path}))
    assert [compiled(), compiled()] == [True, False]


def test_a_directory_that_others_may_write_is_not_used(folder, compiled):
    compiled()
    folder.chmod(0o777)
    assert compiled()


def test_windows_trusts_only_the_users_own_folder(tmp_path, monkeypatch):
    own, shared = tmp_path / "own", tmp_path / "shared"
    own.mkdir(), shared.mkdir(), (own / "link").symlink_to(shared)
    monkeypatch.setattr(disk, "_HAS_MODES", False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name="": own / name)
    trusted = []
    for chosen in ("", own / "moved", shared, own / "link", own / "../shared"):
        monkeypatch.setenv("TFMINI_CACHE", str(chosen))
        trusted.append(disk.directory() is not None)
    assert trusted == [True, True, False, False, False]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk(code, folder, compiled, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    assert [compiled(), compiled()] == [True, True] and not list(folder.iterdir())


def test_many_writers_keep_entries_whole_and_the_size_bounded(folder, monkeypatch):
    monkeypatch.setattr(disk, "MOST_BYTES", 2**16)
    (disk.directory() / "notes.txt").write_text("not ours")

    def work(number):
        key, contents = str(number % 50), bytes([number % 50]) * 4000
        disk.write(folder, key, contents)
        return disk.read(folder, key) in (contents, None)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(400)))
    assert 2**15 < sum(path.stat().st_size for path in folder.iterdir()) <= 2**16
    assert (folder / "notes.txt").exists()


def test_a_result_of_a_stored_executable_has_jaxs_own_type(tmp_path):
    code = """
    import jax
    doubled = tf.function(lambda x: x * 2, jit_compile=True)(tf.ones([2, 3])).to_jax()
    types = jax.typeof(doubled), jax.typeof(0.0)
    print(len({id(getattr(each, "layout", None)) for each in types}))
    """
    assert [run_python(code, TFMINI_CACHE=str(tmp_path)).stdout for _ in range(2)] == ["1\n"] * 2
