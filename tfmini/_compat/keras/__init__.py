"""Keras 3's TensorFlow backend, on tfmini."""
