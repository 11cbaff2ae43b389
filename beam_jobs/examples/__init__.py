"""From rows to examples: column roles, joins, sequences, labels and filters."""
