"""Building on an earlier dataset, for --like and --append; and what builds record for that."""
