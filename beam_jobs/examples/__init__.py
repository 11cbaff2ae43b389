"""What the steps from rows to examples are built on: their schema, interface and counters."""
