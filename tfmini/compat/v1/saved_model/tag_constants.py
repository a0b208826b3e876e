"""The tags of meta graphs."""

SERVING, TRAINING = "serve", "train"
