"""Patterns that Python's `re` serves give what RE2 gives."""

import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.packed import Packed
from tfmini._ops.strings import patterns

ATOMS = [*"ab1 .", r"\d", r"\w", r"\s", r"\S", r"\W", r"\.", "[ab]", "[^a]", r"[a-c\d]", r"[^\w ]"]
TIMES = [""] * 6 + ["+", "*", "?", "+?", "*?", "??", "{2}", "{1,2}", "{2,}", "{,2}", "{01}"]


def random_pattern(rng, depth=2):
    def item():
        if depth and rng.random() < 0.25:
            return rng.choice(["(", "(?:"]) + random_pattern(rng, depth - 1) + ")"
        if rng.random() < 0.15:
            return rng.choice(["^", "$", r"\b"])
        return rng.choice(ATOMS) + rng.choice(TIMES)

    branches = range(rng.choice([1, 1, 2]))
    return "|".join("".join(item() for _ in range(rng.randint(1, 3))) for _ in branches)


def test_both_engines_agree(monkeypatch):
    rng, simple, translated = random.Random(0), [], patterns.translated
    letters = [bytes([c]) for c in b"aaabb1 .\n\v_\x80"] + ["é".encode()]
    for turn in range(400):
        pattern = random_pattern(rng).encode()
        some = letters + [b"\xff"] * (turn % 10 == 0)
        texts = np.array([b"".join(rng.choices(some, k=n % 9)) for n in range(40)], object)
        groups = patterns._compiled("", pattern).groups
        rewrite = rng.choice([b"", b"-", rb"<\0\\>", rb"\%d|" % min(groups, 9)])
        arguments = pattern, rewrite, rng.random() < 0.7
        monkeypatch.setattr(patterns, "translated", lambda *_: None)
        expected = patterns._replacer.__wrapped__(*arguments)[0](texts)
        monkeypatch.undo()
        plain, on_packed = patterns._replacer(*arguments)
        assert plain(texts).tolist() == expected.tolist(), arguments
        if (packed := on_packed(Packed.of(texts))) is not None:
            assert packed.objects.tolist() == expected.tolist(), arguments
        simple.append(translated(pattern, lambda p: patterns._compiled("", p)))
    assert sum(map(bool, simple)) > 100


@pytest.mark.parametrize(
    "pattern", ["a*a*a*a*a*a*b", "(a+)+b", "a?" * 40 + "b", "(a|a)" * 40 + "b"]
)
def test_what_would_backtrack_for_ever_is_left_to_re2(pattern):
    texts = [b"a" * 5000, b"c"]
    assert tf.strings.regex_replace(texts, pattern, "").numpy().tolist() == texts


@pytest.mark.parametrize("pos", range(-3, 4))
def test_one_position_for_all_strings_is_as_one_for_each(pos):
    texts = ["abc", "abcdef"]
    for count in range(-1, 5):
        expected = tf.strings.substr(texts, [pos] * 2, [count] * 2).numpy().tolist()
        assert tf.strings.substr(texts, pos, count).numpy().tolist() == expected
