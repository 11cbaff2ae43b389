"""Steps for examples that vary in length: made of rows, trimmed, labelled and cut into windows."""
