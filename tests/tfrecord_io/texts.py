"""Datasets of token ids, written by hand as a build with a pretrained tokenizer writes them."""

from tests.stock import feature, write_dataset
from tests.tokenizer_files import CLS, PAD, SEP, word_piece

BERT_PAIR = {"before": [0], "between": [0], "after": [1], "second_type": 1}


def tokenized(folder, features, rows, tokenizers, definition=None, **more):
    """`tokenizers` has, by feature, the keys of the manifest's entry that differ from BERT's."""
    entry = {"path": "tokenizer.json", "vocabulary": "tokens.json", "size": 11, "pad_id": PAD}
    entries = {name: entry | keys for name, keys in tokenizers.items()}
    rows = [dict(zip(features, row, strict=True)) for row in rows]
    write_dataset(folder, features, {"train": rows}, tokenizers=entries, indexed=True, **more)
    (folder / "tokenizer.json").write_text(definition or word_piece())
    return folder


def joined_pairs(folder, pairs, labelled=True):
    """Pairs of lists of ids, joined by BERT's template."""
    features = {"text": feature("int64", [None]), "start": feature("int64")}
    rows = [([CLS, *first, SEP, *second, SEP], len(first) + 2) for first, second in pairs]
    if labelled:
        features["y"] = feature("int64", role="label")
        rows = [(*row, number % 2) for number, row in enumerate(rows)]
    joined = BERT_PAIR | {"columns": ["a", "b"], "second_start": "start"}
    return tokenized(folder, features, rows, {"text": {"joined": joined}}, classes="ab")
