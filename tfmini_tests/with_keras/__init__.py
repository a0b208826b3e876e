"""Tests that import Keras. test_keras.py runs them, in a process of their own."""
