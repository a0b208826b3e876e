"""Files that pass between TensorFlow and tfmini, and the scripts that make them."""
