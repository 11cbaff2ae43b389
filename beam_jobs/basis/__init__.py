"""Building on an earlier dataset, for --like and --append; and what every build records for that."""
