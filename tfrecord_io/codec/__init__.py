"""TFRecord frames and `tf.train.Example`s, encoded and decoded a column at a time."""
