"""Steps for --tokenize: which texts are cut, and their ids from pretrained tokenizers."""
