"""What lets programs and libraries that import TensorFlow run on tfmini."""
