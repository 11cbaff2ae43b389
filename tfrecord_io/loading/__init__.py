"""What loading means, apart from any framework: its arguments and the arithmetic of an epoch."""
