"""What reading and writing TFRecords share: frames, checksums, the index, and compiled loops."""
