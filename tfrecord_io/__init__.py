"""The stored format, and the loader that reads it."""
