"""SavedModel: an object with its functions, as TensorFlow serves it."""
