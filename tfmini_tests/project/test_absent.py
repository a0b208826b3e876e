"""Every public name of TensorFlow is present, or says that it is absent and what to do."""

import functools
import json
import re
import subprocess
import sys

import pytest

import tfmini as tf
from docs import make_absent
from tfmini import _absent
from tfmini_tests.support import expect_none, raises

TABLE = json.loads(_absent.TABLE.read_bytes())


def test_each_of_tensorflows_names_is_present_or_listed():
    absent = make_absent.absent_names(pytest.importorskip("tensorflow"))
    expect_none(absent.keys() - make_absent.listed(TABLE))


def test_the_page_is_current():
    assert make_absent.PAGE.read_text() == make_absent.page(TABLE), "Run docs/make_absent.py."


def test_each_error_spells_the_path_and_gives_the_advice():
    def said(path):
        try:
            functools.reduce(getattr, path.split(".")[1:], tf)
        except AttributeError as error:
            return str(error)

    paths = {path for path in make_absent.listed(TABLE) if ".TestCase." not in path}
    errors = {path: text for path in paths if (text := said(path))}
    expect_none(
        text for path, text in errors.items() if not re.search(rf" {re.escape(path)}[.,] ", text)
    )


def test_an_absent_method_says_so_and_stays_hidden():
    rows = tf.data.Dataset.range(2)
    with raises(AttributeError, "tf.data.Dataset.fingerprint", "no way round"):
        rows.fingerprint()
    assert not hasattr(rows, "fingerprint") and "fingerprint" not in dir(rows)
    with raises(AttributeError, "tf.compat.v2.lite", "tf.saved_model.save"):
        tf.compat.v2.lite  # noqa: B018


def test_a_method_that_exists_wins():
    class Other:
        def flatten(self):
            return 1

    class Both(tf.TensorSpec, Other):
        pass

    assert Both([]).flatten() == 1


def test_imports_and_the_check_give_the_same_advice(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from tensorflow.nn import fractional_max_pool\n")
    for command in ("run", "check"):
        line = [sys.executable, "-m", "tfmini", command, script]
        done = subprocess.run(line, capture_output=True, text=True)
        assert "tf.nn.fractional_max_pool" in done.stdout + done.stderr
        assert "tf.nn.pool" in done.stdout + done.stderr
