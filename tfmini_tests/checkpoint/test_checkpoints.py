"""What a checkpoint follows, how it is matched, and how a manager keeps a directory."""

import collections
import copy
import gc
import os
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini._checkpoint import checkpoint as implementation

Checkpoint, Manager, V = tf.train.Checkpoint, tf.train.CheckpointManager, tf.Variable
Options = tf.train.CheckpointOptions
Pair = collections.namedtuple("Pair", "x y")


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def module(**attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def values(thing):
    return [v.numpy().tolist() for v in thing.variables]


def paths(prefix):
    return [key.split("/.ATTRIBUTES")[0] for key, _ in tf.train.list_variables(prefix)[1:]]


class Dense(tf.Module):
    def __init__(self, start):
        super().__init__()
        self.start, self.w = start, None

    def __call__(self, x):
        if self.w is None:
            self.w = V(tf.fill([2], self.start))
        return x * self.w


def test_nested_structures_under_tensorflows_keys():
    def make(n):
        m = module(w=V(n), l=[V(n + 1), {"a/b.c": V(n + 2), 3: V(n + 3)}], t=Pair(V(n + 4), "y"))
        m.me, m.again, m.words = m, [m.w], {("no", "variables"): [1, 2]}
        return m

    prefix, restored = Checkpoint(m=make(10)).save(Path("a/b/run")), make(0)
    assert prefix == "a/b/run-1"
    assert paths("a/b") == ["m/l/0", "m/l/1/3", "m/l/1/a.Sb..c", "m/t/x", "m/w", "save_counter"]
    checkpoint = Checkpoint(m=restored)
    checkpoint.restore(prefix).assert_consumed().assert_nontrivial_match()
    assert values(restored) == values(make(10))
    assert checkpoint.save("a/b/run") == "a/b/run-2" == tf.train.latest_checkpoint("a/b")


def test_a_shared_variable_is_found_by_any_of_its_paths():
    w, other = V(5), V(0)
    prefix = Checkpoint(short=w, long=module(inner=[w])).write("c")
    Checkpoint(long=Checkpoint(inner=[other])).read(prefix).assert_consumed()
    assert int(other) == 5


def test_a_root_lends_its_attributes():
    prefix = Checkpoint(module(w=V(1)), extra=V(2)).write("c")
    assert paths(prefix) == ["extra", "w"]
    late = tf.Module()
    status = Checkpoint(late, extra=V(0)).read(prefix)
    late.w = V(0)
    assert status.assert_consumed() and values(late) == [1]
    Checkpoint(w := V(0)).read(Checkpoint(V(9)).write("c")).assert_consumed()
    assert int(w) == 9
    with pytest.raises(ValueError, match="`w` already"):
        Checkpoint(late, w=V(0))


def test_a_generator_goes_on_where_it_was():
    generator, other = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(2)
    generator.normal([2])
    Checkpoint(m=module(g=other)).read(Checkpoint(m=module(g=generator)).write("c"))
    np.testing.assert_array_equal(generator.normal([2]), other.normal([2]))


@pytest.mark.parametrize(
    "fill",
    [
        lambda m: m.items.extend([V(0), V(0)]),
        lambda m: m.items.__iadd__([V(0), V(0)]),
        lambda m: [m.items.insert(i, V(0)) for i in range(2)],
        lambda m: setattr(m, "items", (V(0), V(0))),
        lambda m: setattr(m, "items", [V(0)] + m.items + [V(0)]),
        lambda m: (setattr(m, "items", {}), m.items.update({0: V(0)}), m.items.setdefault(1, V(0))),
        lambda m: (setattr(m, "items", [None] * 2), m.items.__setitem__(slice(2), [V(0), V(0)])),
    ],
)
def test_every_way_to_fill_a_container_restores(fill):
    prefix, m = Checkpoint(m=module(items=[V(1), V(2)])).write("c"), module(items=[])
    status = Checkpoint(m=m).read(prefix)
    fill(m)
    assert status.assert_consumed() and values(m) == [1, 2]


def test_a_waiting_container_behaves_as_before():
    prefix = Checkpoint(m=module(l=[V(1), V(2)], d={"a": V(3)})).write("c")
    own = [V(0)]
    m = module(l=own, d=collections.OrderedDict(k=1))
    Checkpoint(m=m).read(prefix).expect_partial()
    own.append(5)
    assert isinstance(m.l, list) and m.l[1:] == [5] and len(m.l) == 2 and m.l.pop() == 5
    assert len(own) == 1 and m.d == {"k": 1} == {**m.d} and "k" in m.d and list(m.d) == ["k"]
    assert tf.nest.map_structure(int, [m.l, m.d]) == [[1], {"k": 1}]
    assert tf.stack(m.l).numpy().tolist() == tf.constant(m.l).numpy().tolist() == [1]
    assert int(tf.function(lambda items: items[0] + 1)(m.l)) == 2
    for clone in (copy.deepcopy(m), pickle.loads(pickle.dumps(m))):
        assert (type(clone.l), type(clone.d), values(clone)) == (list, collections.OrderedDict, [1])


def test_a_value_is_restored_once_and_the_newest_restore_wins():
    old, new = (Checkpoint(m=module(w=V(n), l=[V(n)])).write(f"c{n}") for n in (1, 2))
    m = module(l=[])
    Checkpoint(m=m).read(old).expect_partial()
    Checkpoint(m=m).read(new)
    m.w = V(0)
    m.l.append(V(0))
    assert values(m) == [2, 2]
    m.w, m.l = V(0), [V(0)]
    assert values(m) == [0, 0]


def test_a_waiting_restore_keeps_no_object_alive_and_reports_what_was_left(caplog):
    prefix = Checkpoint(m=module(w=V(1), l=[V(2)])).write("waiting")
    for quiet in (True, False):
        m = module(l=[])
        status, reference = Checkpoint(m=m).read(prefix), weakref.ref(m)
        status.expect_partial() if quiet else None
        del m, status
        gc.collect()
        assert reference() is None
        assert ("waiting: m/l/0, m/w" in caplog.text) is not quiet


def test_a_late_restore_stands_when_the_call_that_made_the_variable_fails():
    saved, layer = Dense(3.0), Dense(0.0)
    saved(1.0)
    Checkpoint(layer).read(Checkpoint(saved).write("c"))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(lambda i: tf.gather(layer(1.0), i))(tf.constant(5))
    assert values(layer) == [[3, 3]]


@pytest.mark.parametrize(
    ("misfit", "error", "words"),
    [
        ([0.0], ValueError, r"z in c has shape \(2,\), but Variable:0 has \(1,\)"),
        ([0, 0], tf.errors.InvalidArgumentError, "z in c is float32, but .* is int32"),
    ],
)
def test_a_misfit_is_named_and_changes_nothing(misfit, error, words):
    prefix = Checkpoint(a=V(1), late=V(1), z=V([1.0, 2.0])).write("c")
    checkpoint = Checkpoint(a=V(0), z=V(misfit))
    with pytest.raises(error, match=words):
        checkpoint.read(prefix)
    checkpoint.late = V(0)
    assert (int(checkpoint.a), int(checkpoint.late)) == (0, 0)
    Checkpoint(waiting := tf.Module()).read(prefix).expect_partial()
    with pytest.raises(error, match=words):
        waiting.z = V(misfit)


def test_an_open_shape_takes_the_saved_one():
    w = V([0], shape=[None])
    Checkpoint(w=w).read(Checkpoint(w=V([1, 2, 3])).write("c"))
    assert w.numpy().tolist() == [1, 2, 3]


def test_assertions():
    prefix = Checkpoint(a=V(1)).save("c")
    with pytest.raises(AssertionError, match="not restored from c-1: b"):
        Checkpoint(a=V(0), b=V(0)).restore(prefix).assert_consumed()
    with pytest.raises(AssertionError, match="Nothing in"):
        Checkpoint(b=V(0)).restore(prefix).expect_partial().assert_nontrivial_match()
    with pytest.raises(AssertionError, match="None"):
        Checkpoint().restore(None).expect_partial().assert_existing_objects_matched()


def test_write_runs_at_each_call_of_a_function_and_the_others_are_refused():
    checkpoint = Checkpoint(w=V(0))

    @tf.function
    def step(prefix):
        checkpoint.w.assign_add(1)
        checkpoint.write(prefix)
        checkpoint.w.assign_add(10)

    step(tf.constant("a")), step(tf.constant("b")), step("c")
    key = "w/.ATTRIBUTES/VARIABLE_VALUE"
    assert [tf.train.load_variable(prefix, key) for prefix in "abc"] == [1, 12, 23]
    for method in (checkpoint.save, checkpoint.restore):
        with pytest.raises(tf.errors.UnimplementedError, match="outside"):
            tf.function(method)("a")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Checkpoint(step=3), ValueError, "`step` is 3"),
        (lambda: Checkpoint(step=tf.ones([])), ValueError, "cannot be saved"),
        (lambda: Checkpoint(save=V(1)), ValueError, "`save` is taken"),
        (lambda: Checkpoint(d={(1, 2): V(1)}).write("c"), ValueError, r"at d .* \(1, 2\)"),
        (lambda: Checkpoint(d={1: V(1), "1": V(1)}).write("c"), ValueError, "never both"),
        (lambda: Checkpoint().save(None), TypeError, "no path"),
        (lambda: Checkpoint().save("gs://bucket/c"), tf.errors.UnimplementedError, "local"),
        (lambda: Checkpoint().save("c", options=1), ValueError, "`options` is 1"),
        (lambda: Options(experimental_write_callbacks=[1]), ValueError, "holds 1"),
        (lambda: Options(experimental_sharding_callback=id), tf.errors.UnimplementedError, "shard"),
        (lambda: Checkpoint().restore("none"), tf.errors.NotFoundError, "none.index"),
        (lambda: tf.train.list_variables("."), tf.errors.NotFoundError, "no checkpoint"),
        (lambda: Manager(Checkpoint(), "m", 0), ValueError, "max_to_keep"),
        (lambda: Manager(tf.Module(), "m", 1), ValueError, "wrapped in a tf.train.Checkpoint"),
        (lambda: Manager(Checkpoint(), "m", 1, checkpoint_interval=2), ValueError, "step_counter"),
        (lambda: Manager(Checkpoint(), "m", 1).save(1.5), TypeError, "checkpoint_number"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert os.listdir() == []


def files(directory):
    return sorted(path.stem for path in Path(directory).glob("*.index"))


def test_a_manager_keeps_the_newest_across_restarts_and_moves():
    started = []
    manager = Manager(Checkpoint(w=V(4)), "m", 2, init_fn=lambda: started.append(1))
    assert (manager.restore_or_initialize(), manager.checkpoints, started) == (None, [], [1])
    saved = [manager.save(), manager.save(V(7)), manager.save(), manager.save(7)]
    assert saved == ["m/ckpt-1", "m/ckpt-7", "m/ckpt-3", "m/ckpt-7"]
    assert manager.checkpoints == ["m/ckpt-3", "m/ckpt-7"]
    os.rename("m", "n")
    manager = Manager(Checkpoint(w=V(0)), Path("n"), 2)
    assert manager.restore_or_initialize() == "n/ckpt-7" and int(manager.checkpoint.w) == 4
    assert manager.save() == "n/ckpt-5" and files("n") == ["ckpt-5", "ckpt-7"]
    os.remove("n/ckpt-5.index")
    assert tf.train.latest_checkpoint("n") == "n/ckpt-7"
    with pytest.raises(tf.errors.NotFoundError, match="latest in that directory is n/ckpt-7"):
        manager.checkpoint.restore("n")


def test_a_manager_deletes_only_its_own():
    checkpoint = Checkpoint()
    checkpoint.save("m/ckpt")
    Manager(checkpoint, "m", 1, checkpoint_name="best").save()
    manager = Manager(checkpoint, "m", 1)
    manager.save(), manager.save()
    assert files("m") == ["best-2", "ckpt-1", "ckpt-4"]


def test_intervals_of_steps_and_of_hours(monkeypatch):
    step = V(0)
    monkeypatch.setattr(implementation.time, "time", lambda: 1e6 + 600 * int(step))
    manager = Manager(Checkpoint(), "m", 1, 1, step_counter=step, checkpoint_interval=3)
    saved = []
    for i in range(17):
        step.assign(i)
        saved += [i] if manager.save(step, check_interval=i != 16) else []
    assert saved == [0, 3, 6, 9, 12, 15, 16] and manager.save(check_interval=False) is None
    assert files("m") == ["ckpt-12", "ckpt-16", "ckpt-6"] and manager.checkpoints == ["m/ckpt-16"]


def test_options_call_back_after_each_kind_of_save():
    seen, checkpoint = [], Checkpoint()
    options = Options("/job:localhost", True, [lambda to: seen.append(to), lambda: seen.append(0)])
    checkpoint.write("a", options), checkpoint.save("b", options), checkpoint.sync()
    Manager(checkpoint, "m", 1).save(options=options)
    checkpoint.restore("b-1", options).assert_consumed()
    assert seen == ["a", 0, "b-1", 0, "m/ckpt-2", 0]


@pytest.mark.parametrize("folder", ["../other", "inner", "{}/other"])
def test_listed_paths_are_followed_and_never_deleted_elsewhere(folder, tmp_path):
    name = f"{folder.format(tmp_path)}/ckpt-1"
    Checkpoint(w=V(1)).write("m/ckpt-1")
    there = Checkpoint(w=V(2)).write(os.path.join("m", name))
    fields = f'model_checkpoint_path: "{name}" all_model_checkpoint_paths: "{name}"'
    Path("m/checkpoint").write_text(fields + " all_model_checkpoint_timestamps: 1")
    manager = Manager(Checkpoint(w=V(0)), "m", 1)
    assert manager.restore_or_initialize() == there == tf.train.latest_checkpoint("m")
    assert manager.save(5) == "m/ckpt-5" and manager.checkpoints == ["m/ckpt-5"]
    assert manager.checkpoint.w == 2 and files(os.path.dirname(there)) == ["ckpt-1"]
    assert files("m") == ["ckpt-1", "ckpt-5"]


def test_a_name_that_is_listed_by_its_whole_path_is_the_same_checkpoint(tmp_path):
    manager = Manager(Checkpoint(), "m", 1)
    manager.save(1)
    listing = Path("m/checkpoint")
    listing.write_text(listing.read_text().replace("ckpt", f"{tmp_path.as_posix()}/m/ckpt"))
    assert manager.save(1) == "m/ckpt-1" and files("m") == ["ckpt-1"]


def test_a_run_whose_files_have_gone_does_not_start_again():
    os.remove(Manager(Checkpoint(), "m", 1).save() + ".index")
    assert tf.train.latest_checkpoint("m") is None
    with pytest.raises(tf.errors.NotFoundError, match="m/ckpt-1"):
        Manager(Checkpoint(), "m", 1).restore_or_initialize()


def test_a_value_waits_for_a_container_inside_a_tuple(tmp_path):
    old, new = tf.Module(), tf.Module()
    old.parts = ([tf.Variable(1.0)], Pair({"w": tf.Variable(2.0)}, [tf.Variable(3.0)]))
    new.parts = ([], Pair({}, []))
    path = tf.train.Checkpoint(model=old).save(tmp_path / "ckpt")
    status = tf.train.Checkpoint(model=new).restore(path)
    late = [tf.Variable(0.0) for _ in range(3)]
    new.parts[0].append(late[0])
    new.parts[1].x["w"] = late[1]
    new.parts[1].y.append(late[2])
    assert [*map(float, late)] == [1, 2, 3]
    status.assert_consumed()
