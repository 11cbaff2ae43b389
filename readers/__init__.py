"""Files to typed Arrow batches. Internal: the build is the only caller."""
