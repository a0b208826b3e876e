"""Dropout with other sources of randomness."""

from tfmini._ops.nn.layers import general_dropout, stateless_dropout
