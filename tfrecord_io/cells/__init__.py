"""Rules for parsing input cells, which the build and `load_transform` share."""
