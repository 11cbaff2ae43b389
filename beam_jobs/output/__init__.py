"""The dataset's files: shards, the manifest, and publishing them in one step."""
