"""A seed gives TensorFlow's order, and a checkpoint of an earlier release keeps that release's."""

import json

import pytest

import tfmini as tf
from tfmini_tests.data import orders

RECORDED = json.loads(orders.RECORDED.read_text())


@pytest.mark.parametrize("name", orders.pipelines(tf, None))
def test_a_seed_gives_tensorflows_order(name):
    assert [orders.answer(tf, name, *seeds) for seeds in orders.SEEDS] == RECORDED[name]
