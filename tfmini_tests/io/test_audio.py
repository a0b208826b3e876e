"""WAV files as people save them, and a spectrogram that comes back."""

import io
import random
import struct

import numpy as np
import pytest
from scipy.io import wavfile

import tfmini as tf
from tfmini_tests.io.test_records import mutated
from tfmini_tests.support import raises

SAMPLES = np.arange(-6, 6, dtype=np.float32).reshape(6, 2) / 8
CLEAN = tf.audio.encode_wav(SAMPLES, 8000).numpy()


def written(samples):
    wavfile.write(file := io.BytesIO(), 8000, samples)
    return file.getvalue()


def riff(*chunks):
    body = b"".join(k + struct.pack("<I", len(x)) + x + b"\0" * (len(x) % 2) for k, x in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def extensible_24_bits():
    header = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 2, 8000, 48000, 6, 24, 22, 24, 3, 1)
    data = (SAMPLES * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, 1:].tobytes()
    return riff((b"fmt ", header), (b"data", data))


FILES = {
    "8 bits": written((SAMPLES * 128 + 128).astype(np.uint8)),
    "24 bits": extensible_24_bits(),
    "32 bits": written((SAMPLES * 2**31).astype(np.int32)),
    "floats": written(SAMPLES),
    "tags": riff(
        (b"JUNK", b"odd"), (b"fmt ", CLEAN[20:36]), (b"LIST", b"x"), (b"data", CLEAN[44:])
    ),
    "trailer": CLEAN + b"id3 \xff\xff",
    "piped": CLEAN[:4] + b"\xff" * 4 + CLEAN[8:40] + b"\xff" * 4 + CLEAN[44:],
    "never closed": CLEAN[:4] + bytes(4) + CLEAN[8:40] + bytes(4) + CLEAN[44:],
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_clean_ones_samples(name):
    audio, rate = tf.audio.decode_wav(FILES[name])
    np.testing.assert_array_equal(audio, SAMPLES, strict=True)
    assert int(rate) == 8000


def test_a_bad_file_names_the_cause():
    for data, words in [
        (b"speech.wav", "tf.io.read_file"),
        (CLEAN[:-3], "truncated"),
        (CLEAN[:20] + b"\7" + CLEAN[21:], "encoding 7"),
        (CLEAN[:22] + b"\0" + CLEAN[23:], "0 channels"),
        (CLEAN[:36], "'data'"),
    ]:
        with raises(tf.errors.InvalidArgumentError, "decode_wav", words):
            tf.audio.decode_wav(data)


def test_a_mutated_file_is_decoded_or_refused():
    r = random.Random(0)
    for _ in range(300):
        try:
            assert tf.audio.decode_wav(mutated(CLEAN, r)).audio.shape.rank == 2
        except tf.errors.InvalidArgumentError as error:
            assert "cannot be decoded" in str(error)


@pytest.mark.parametrize("step", [1, 8])
@pytest.mark.parametrize("engine", ["auto", "xla"])
def test_inverse_stft_undoes_stft(engine, step):
    tf.config.set_engine(engine)

    @tf.function(input_signature=[tf.TensorSpec([2, None])])
    def there_and_back(x):
        window = tf.signal.inverse_stft_window_fn(step)
        return tf.signal.inverse_stft(tf.signal.stft(x, 30, step), 30, step, window_fn=window)

    x = np.random.default_rng(0).normal(size=(2, 110)).astype(np.float32)
    np.testing.assert_allclose(there_and_back(x)[:, 30:-30], x[:, 30:-30], atol=1e-5)
