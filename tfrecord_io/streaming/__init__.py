"""The tf.data loader. It needs only TensorFlow and NumPy."""
