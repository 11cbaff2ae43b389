"""Steps for --tokenize, which choose the texts and apply pretrained tokenizers."""
