"""From placed examples to shards, a manifest and a published folder."""
