"""Decodes `tf.train.Example`s of any schema into Arrow columns, with compiled loops."""
