"""tf.linalg.LinearOperator: batches of matrices, known by what they do."""
