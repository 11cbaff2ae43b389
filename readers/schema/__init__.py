"""Column statistics, the types inferred from them, and casts to those types."""
