"""What released versions wrote restores whole. Keras's files are in with_keras/test_saving.py."""

import shutil

import pytest

import tfmini as tf
from tfmini_tests import stored

pytestmark = pytest.mark.parametrize("release", stored.RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize("name", [name for name in stored.PROGRAMS if name != "keras"])
def test_a_program_goes_on_as_it_did(release, name):
    stored.assert_resumes(release, name)


def test_a_manager_takes_over_the_directory(release, tmp_path):
    folder = shutil.copytree(release / "manager", tmp_path / "run")
    checkpoint = tf.train.Checkpoint(**stored.PROGRAMS["manager"].make())
    manager = tf.train.CheckpointManager(checkpoint, folder, 2)
    assert manager.checkpoints == [str(folder / f"ckpt-{n}") for n in (2, 3)]
    for prefix, epoch in zip(manager.checkpoints, (6, 9)):
        checkpoint.restore(prefix).expect_partial()
        assert checkpoint.epoch == epoch
    assert manager.save() == str(folder / "ckpt-4") == tf.train.latest_checkpoint(folder)
    assert {path.name.partition(".")[0] for path in folder.glob("ckpt*")} == {"ckpt-3", "ckpt-4"}


def test_a_saved_model_answers_as_it_did(release):
    model = tf.saved_model.load(release / "saved_model")
    stored.assert_same(stored.served(model), release / "saved_model.json")
