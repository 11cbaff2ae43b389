"""From rows to examples: joins, sequences, labels and filters, as plain functions."""
