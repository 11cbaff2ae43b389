"""Which examples come when. It is arithmetic on the index, and reads no record."""
