"""tfmini's graphs as TensorFlow's functions, made of its plain ops."""
