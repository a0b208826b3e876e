"""MultiWorkerMirroredStrategy: two processes of two CPU devices each, on 127.0.0.1 alone."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests import worker


def _free_address(stack):
    listener = stack.enter_context(socket.socket())
    listener.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{listener.getsockname()[1]}"


def job(directory, death="never"):
    """Each worker's exit status and output."""
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's CPU collectives listen on the host name's address, which is not local")
    with ExitStack() as stack:
        cluster = {"worker": [_free_address(stack) for _ in range(2)]}
    logs, processes = [directory / f"{index}.log" for index in range(2)], []
    with ExitStack() as stack:
        for index, log in enumerate(logs):
            config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            environment = {k: v for k, v in os.environ.items() if "_proxy" not in k.lower()} | {
                "TF_CONFIG": json.dumps(config),
                "JAX_NUM_CPU_DEVICES": "2",
                "JAX_PLATFORMS": "cpu",
                "PYTHONPATH": str(Path(tf.__file__).parent.parent),
            }
            process = subprocess.Popen(
                [sys.executable, worker.__file__, death, directory / "checkpoints"],
                env=environment,
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        statuses = [process.wait(120) for process in processes]
    return statuses, [log.read_text() for log in logs]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """A job that loses a worker after three steps, and the one that takes over from it."""
    directory = tmp_path_factory.mktemp("job")
    killed, (statuses, logs) = job(directory, "1 at 3"), job(directory)
    assert statuses == [0, 0], logs
    lines = [next(line for line in log.splitlines() if line.startswith("{")) for log in logs]
    return killed, [json.loads(line) for line in lines]


def test_a_dead_worker_fails_the_other(jobs):
    statuses, logs = jobs[0]
    assert statuses == [1, -signal.SIGKILL]
    assert "UnavailableError: Worker 0 has lost touch" in logs[0]


def test_a_dead_chief_fails_the_other(tmp_path):
    statuses, logs = job(tmp_path, "0 at 0")
    assert statuses[0] == -signal.SIGKILL and statuses[1] != 0
    assert "has lost touch" in logs[1] or "another task died" in logs[1]  # tfmini or JAX is first


def test_the_resumed_job_matches_one_device(jobs, tmp_path):
    alone = (  # in a process of its own, as its optimizer imports Keras
        "from tfmini_tests.worker import json, sys, tf, train\n"
        "print(json.dumps(train(tf.distribute.get_strategy(), sys.argv[1])))"
    )
    root = Path(tf.__file__).parent.parent
    expected = json.loads(
        subprocess.check_output([sys.executable, "-c", alone, tmp_path], cwd=root)
    )
    for report in jobs[1]:
        np.testing.assert_allclose(report["losses"], expected["losses"][3:], rtol=1e-4)
        np.testing.assert_allclose(report["weights"], expected["weights"], atol=1e-5)
        assert report["seen"] == worker.ROWS


def test_workers_share_the_data(jobs):
    for report in jobs[1]:
        assert sorted(report["shuffled"]) == list(range(9))
        assert report["unequal"] == [[0, 0, 1], [2, 3], [4]]


def test_collectives_and_variables_span_workers(jobs):
    for report in jobs[1]:
        assert (report["eager"], report["first"], report["chief's"]) == (24, 11, 20)


def test_workers_fail_together(jobs):
    for report in jobs[1]:
        assert "3 is out of range" in report["eager failure"]
        assert "3 is out of range" in report["traced failure"]
        assert report["unchanged"] == 1
        assert "must make the same calls" in report["astray"]
    assert "worker 1 is at the end of its program" in jobs[1][0]["alone"]


@pytest.mark.parametrize(
    "cluster, task, message",
    [
        (["127.0.0.1:1"], {}, "Write {"),
        ({"worker": ["127.0.0.1:1"]}, {}, "Write {"),
        ({"worker": ["127.0.0.1"]}, {"type": "worker", "index": 0}, "host:port"),
        ({"worker": ["127.0.0.1:1"]}, {"type": "worker", "index": 1}, "has only"),
        ({"ps": ["127.0.0.1:1"]}, {"type": "ps", "index": 0}, "Use chief and worker"),
    ],
)
def test_a_bad_tf_config_is_named(monkeypatch, cluster, task, message):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    with pytest.raises(tf.errors.OpError, match=message):
        tf.distribute.MultiWorkerMirroredStrategy()


def test_a_strategy_made_too_late_says_so(monkeypatch):
    float(tf.ones([2])[0] + 1), tf.config.list_physical_devices()
    cluster = {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}
    config = {"cluster": cluster, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(tf.errors.FailedPreconditionError, match="before any op runs"):
        tf.distribute.MultiWorkerMirroredStrategy()
