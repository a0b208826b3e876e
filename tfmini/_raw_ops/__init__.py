"""TensorFlow's op types, in terms of tfmini's functions. They serve tf.raw_ops and SavedModels."""
