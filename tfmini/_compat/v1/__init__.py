"""TensorFlow 1's library, over the graphs and sessions of `_graph/v1`."""
