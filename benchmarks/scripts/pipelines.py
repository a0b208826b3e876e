"""Four passes over the input pipeline that the argument names, as tutorials write it."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

Dataset, AUTOTUNE, layers = tf.data.Dataset, tf.data.AUTOTUNE, tf.keras.layers
rng, found = np.random.default_rng(0), {}


def write_pictures(folder):
    for n in range(384):
        (folder / str(n % 3)).mkdir(exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
        picture = coarse.resize(rng.integers(280, 480, 2).tolist(), Image.Resampling.BICUBIC)
        picture.save(folder / f"{n % 3}/{n}.jpg", quality=85)


def pictures(folder):
    def load(path):
        x = tf.image.convert_image_dtype(tf.io.decode_jpeg(tf.io.read_file(path), 3), tf.float32)
        x = tf.image.random_crop(tf.image.resize(x, [144, 144]), [128, 128, 3])
        return tf.image.random_brightness(tf.image.random_flip_left_right(x), 0.1) * 2 - 1

    write_pictures(folder)
    return Dataset.list_files(f"{folder}/*/*.jpg").map(load, AUTOTUNE).batch(32).prefetch(AUTOTUNE)


def augmentation(folder):
    write_pictures(folder)
    changes = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1)]
    change = tf.keras.Sequential([*changes, layers.Rescaling(1 / 255)])
    batches = tf.keras.utils.image_dataset_from_directory(folder, image_size=(160, 160))
    return batches.map(lambda x, _: change(x, training=True), AUTOTUNE).prefetch(2)


def digits(folder):
    pairs = rng.integers(0, 256, (30_000, 28, 28, 1), np.uint8), rng.integers(0, 10, 30_000)
    rows = Dataset.from_tensor_slices(pairs)
    rows = rows.map(lambda x, y: (tf.cast(x, tf.float32) / 255, tf.one_hot(y, 10)), AUTOTUNE)
    return rows.map(lambda x, y: (tf.image.random_flip_left_right(x), y)).batch(128).prefetch(2)


def records(folder):
    def parse(record):
        layout = {"pixels": tf.io.FixedLenFeature([], tf.string)}
        pixels = tf.io.decode_raw(tf.io.parse_single_example(record, layout)["pixels"], tf.uint8)
        return tf.cast(tf.reshape(pixels, [32, 32, 3]), tf.float32) / 255

    with tf.io.TFRecordWriter(path := str(folder / "records")) as writer:
        for _ in range(15_000):
            example = tf.train.Example()
            example.features.feature["pixels"].bytes_list.value.append(rng.bytes(3072))
            writer.write(example.SerializeToString())
    return tf.data.TFRecordDataset(path).map(parse, AUTOTUNE).shuffle(2000).batch(64)


def reviews(folder):
    words = np.array([f"Word{n}{'!' * (n % 7 == 0)}" for n in range(30_000)])
    texts = [" ".join(words[rng.zipf(1.3, rng.integers(50, 400)) % 30_000]) for _ in range(6000)]
    layer = layers.TextVectorization(10_000, output_sequence_length=250)
    batches, start = Dataset.from_tensor_slices(texts).batch(32), time.perf_counter()
    layer.adapt(batches)
    found["adapt"] = time.perf_counter() - start, layer.vocabulary_size()
    return batches.map(layer, AUTOTUNE)


def table(folder):
    def features(row):
        hashed = [tf.strings.to_hash_bucket_fast(row[name], 1000) / 1000 for name in "abcdefgh"]
        return tf.stack([*(tf.cast(x, tf.float32) for x in hashed), *map(row.get, "uvwxyz")], 1)

    lines = [
        ",".join([*(f"id{n:x}" for n in ids), *(f"{x:.4f}" for x in reals)])
        for ids, reals in zip(rng.integers(0, 10**6, (50_000, 8)), rng.random((50_000, 6)))
    ]
    (folder / "table.csv").write_text("\n".join([",".join("abcdefghuvwxyz"), *lines]))
    rows = tf.data.experimental.make_csv_dataset(f"{folder}/table.csv", 256, num_epochs=1)
    return rows.map(features)


def sound(folder):
    clips = Dataset.from_tensor_slices(rng.normal(size=(1500, 16000)).astype("f"))
    return clips.map(lambda x: tf.math.log1p(abs(tf.signal.stft(x, 255, 128))), AUTOTUNE).batch(32)


def network(folder):
    model = tf.keras.applications.ResNet50(False, None, input_shape=(128, 128, 3), pooling="avg")
    batches = Dataset.from_tensor_slices(rng.random((96, 128, 128, 3), "f")).batch(8)
    return batches.map(lambda x: model(x, training=False))


tf.keras.utils.set_random_seed(0)
with tempfile.TemporaryDirectory() as name:
    dataset, times = globals()[sys.argv[1]](Path(name)), []
    for _ in range(4):
        start = time.perf_counter()
        firsts = [np.asarray(tf.nest.flatten(batch)[0]) for batch in dataset]
        times.append(time.perf_counter() - start)
result = float(np.mean([np.abs(first).mean() for first in firsts]))
found |= {"first": (times[0], result), "later": (statistics.median(times[1:]), result)}
print(json.dumps(found))
