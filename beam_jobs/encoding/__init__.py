"""Arrow tables to `tf.train.Example`s in TFRecord frames, encoded by compiled loops."""
