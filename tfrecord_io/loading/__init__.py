"""What both loaders share: their arguments and what those mean. It imports no TensorFlow."""
