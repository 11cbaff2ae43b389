"""What a cell of the input means. The build and `load_transform` share these rules."""
