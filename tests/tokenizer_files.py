"""Small tokenizer.json files, whose ids can be worked out by hand."""

import json

TOKENS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "a", "cat", "##s", "sat", "new", "york", "##er"]
CLS, SEP, PAD = 1, 2, 3


def word_piece(tokens=TOKENS, **settings):
    """As BERT's, but its pad id is not 0."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    definition = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": n, "content": tokens[n], "special": True} | flags for n in range(4)
        ],
        "normalizer": {"type": "BertNormalizer", "lowercase": True} | cleaning,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", CLS], "sep": ["[SEP]", SEP]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: n for n, token in enumerate(tokens)},
        },
    }
    return json.dumps(definition | settings)


def characters():
    """A token for each letter and for the space, with no special tokens, like a byte-level one."""
    model = {"type": "BPE", "vocab": {" ": 0, "a": 1, "b": 2}, "merges": [], "dropout": 0.5}
    unused = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor"))
    return word_piece(model=model, added_tokens=[], **unused)


def padding(token, index):
    return {
        "strategy": {"Fixed": 16},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": index,
        "pad_type_id": 0,
        "pad_token": token,
    }


def ids(tokens):
    """The ids of `word_piece` for these tokens, between its special ones."""
    return [CLS, *map(TOKENS.index, tokens.split()), SEP]
