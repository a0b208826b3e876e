"""Writers that are killed, run out of space or race. Each forks, so it has a process of its own.

`python -m tfmini_tests.checkpoint_writers NAME` runs one in the current directory.
"""

import os
import resource
import signal
import sys
import warnings

import numpy as np

import tfmini as tf
from tfmini._checkpoint import bundle, writer
from tfmini._core.context import HOST, setting

STEPS = ("write", "put", "put_listing", "delete", "_removed", "_publish", "writing", "_turn")


def program(folder):
    checkpoint = tf.train.Checkpoint(a=tf.Variable(np.zeros(2000)), b=tf.Variable(np.zeros(3)))
    return tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)


def save(manager, value, number=None):
    for variable in (manager.checkpoint.a, manager.checkpoint.b):
        variable.assign(np.full(variable.shape, value, float))
    return manager.save(number)


def restored(folder):
    """The one value that fills the latest checkpoint."""
    manager = program(folder)
    manager.checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    (value,) = {*manager.checkpoint.a.numpy(), *manager.checkpoint.b.numpy()}
    return value


def forked(action, *arguments):
    if child := os.fork():
        return child
    try:
        action(*arguments)
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check_recovery(folder):
    name = os.path.basename(save(program(folder), 3, 2))
    assert restored(folder) == 3
    names = ["checkpoint", f"{name}.data-00000-of-00001", f"{name}.index"]
    assert sorted(os.listdir(folder)) == names


def killed_at_each_line():
    def die_at(line, manager, number):
        def count(frame, event, _):
            nonlocal line
            if frame.f_code.co_filename not in (bundle.__file__, writer.__file__):
                return None
            if frame.f_code.co_name in STEPS:
                line -= event == "line"
            if line < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return count

        sys.settrace(count)
        save(manager, 2, number)

    for number in (2, 1):  # a new name, and the name of the only good checkpoint
        seen = []
        for line in range(1000):
            save(manager := program(folder := f"{number}-{line}"), 1)
            code = status(forked(die_at, line, manager, number))
            seen.append(restored(folder))
            check_recovery(folder)
            if code == 0:
                break
            assert code == -signal.SIGKILL
        assert len(seen) > 40 and seen == sorted(seen) and set(seen) == {1, 2}, seen


def cut_off_within_the_file():
    def save_up_to(size, manager, dies):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if dies else signal.SIG_IGN)
        try:
            save(manager, 2, 1)
        except tf.errors.ResourceExhaustedError as error:
            assert "ckpt" in str(error) and int(manager.checkpoint.save_counter) == 1
            assert manager.checkpoints == [manager.latest_checkpoint]
            assert len(os.listdir(manager.directory)) == 3
        else:
            raise AssertionError("The write did not fail.")

    for size in (0, 5, 100, 4096, 16_000):
        for dies in (True, False):
            save(manager := program(folder := f"{size}-{dies}"), 1)
            assert status(forked(save_up_to, size, manager, dies)) == -signal.SIGXFSZ * dies
            assert restored(folder) == 1
            check_recovery(folder)


def racing():
    def work():
        manager = program("shared")
        for value in range(1, 16):
            save(manager, value)
            manager.checkpoint.write("shared/written")
            assert tf.train.load_variable("shared/written", "b/.ATTRIBUTES/VARIABLE_VALUE")[0] >= 1
            with writer.writing("shared"):
                assert 1 <= restored("shared") <= 15

    assert [status(child) for child in [forked(work) for _ in range(4)]] == [0] * 4
    assert restored("shared") == 15
    program("shared").checkpoint.read("shared/written").assert_consumed()
    assert len(os.listdir("shared")) == 5


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork")
    with setting(device=HOST):  # XLA's threads do not survive a fork
        globals()[sys.argv[1]]()
