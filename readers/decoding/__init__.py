"""`tf.train.Example`s of any schema to Arrow columns, decoded by compiled loops."""
