"""What released versions wrote restores whole. Optimizers are in with_keras/."""

import pytest

import tfmini as tf
from tfmini_tests import stored

pytestmark = pytest.mark.parametrize("release", stored.RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize(
    "name", [name for name in stored.PROGRAMS if name not in stored.WITH_KERAS]
)
def test_a_program_goes_on_as_it_did(release, name):
    stored.assert_resumes(release, name)


def test_a_saved_model_answers_as_it_did(release):
    model = tf.saved_model.load(release / "saved_model")
    stored.assert_same(stored.served(model), release / "saved_model.json")
