"""Input pipelines at the sizes of tutorials, each in a new process with an empty cache."""

from __future__ import annotations

from benchmarks.first_call_rows import script_row

_PIPELINES = {
    "pictures": ("384 JPEG files, decoded and augmented by hand", 1.0),
    "augmentation": ("image_dataset_from_directory and Keras's augmentation", 1.0),
    "digits": ("30,000 small images, mapped before the batch", 1.0),
    "records": ("15,000 records, parsed one by one", 0.6),
    "reviews": ("6,000 reviews through TextVectorization", 1.0),
    "table": ("50,000 lines of CSV with hashed columns", 1.0),
    "sound": ("1,500 clips to spectrograms", 0.7),
    "network": ("ResNet50 in a map", 1.0),
}
ROWS = [
    script_row(f"pipeline: {name}, {word} pass", f"pipelines {key}", word, target, tolerance=0.02)
    for key, (name, later) in _PIPELINES.items()
    for word, target in (("first", 1.5), ("later", later))
]
ROWS.append(script_row("pipeline: TextVectorization.adapt", "pipelines reviews", "adapt", 1.0))
