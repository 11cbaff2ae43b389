"""Examples that have steps: made from rows, trimmed, cut into windows, and labelled."""
