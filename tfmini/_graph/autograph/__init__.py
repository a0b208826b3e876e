"""AutoGraph: Python's control flow on tensors, as tf.cond and tf.while_loop.

`source` finds a function's syntax tree, `jumps` turns break, continue and return into flags, and
`rewrite` turns each branch and loop body into a closure for the `operators`. Those run Python
conditions as Python. Only a tensor condition asks `liveness` which variables must come out.
"""

from tfmini._graph.autograph.conversion import converted, for_now
