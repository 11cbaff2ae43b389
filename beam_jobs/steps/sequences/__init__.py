"""Steps that build variable-length examples from rows, then trim, label and window them."""
