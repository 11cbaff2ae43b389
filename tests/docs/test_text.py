"""The text guide and docs/tokenizers.md, with the Hub's own tokenizers.

tests/hosts/no_tensorflow/test_transformers.py runs the parts that train a transformers model.
"""

from itertools import product

import keras
import numpy as np
import pytest
from tokenizers import Tokenizer

import tfrecord_io
from tests import manual
from tests.tokenizer_files import word_piece

pytestmark = pytest.mark.slow

GUIDE, TOKENIZERS = "docs/guides/text.md", "docs/tokenizers.md"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"


def write_reviews(shop):
    """Writes 1,000 different reviews, in each of which one word tells the sentiment."""
    opinions = dict.fromkeys(["wonderful", "moving", "clever", "funny", "superb"], "positive")
    opinions |= dict.fromkeys(["dull", "awful", "clumsy", "slow", "tiresome"], "negative")
    parts = product(
        ["", "i thought", "to be honest", "in the end"],
        ["the plot was", "the music was", "the cast was", "the ending was", "it was"],
        ["", "rather", "very", "often", "a little"],
        opinions,
    )
    rows = [(" ".join(filter(None, words)), opinions[words[-1]]) for words in parts]
    shop.file([("text", "sentiment"), *rows], "reviews.csv")


def without_padding(rows):
    return [np.trim_zeros(row, "b").tolist() for row in np.array(rows)]


def test_the_classifier_learns_and_classifies_new_text(shop):
    write_reviews(shop)
    keras.utils.set_random_seed(0)
    trained, _ = manual.follow(GUIDE, "Classify text")
    assert trained["accuracy"] > 0.99


def test_translation_pairs_are_filtered_shifted_and_packed(shop):
    words = product(["a", "the", "my", "one"], ["cat", "dog", "bird", "fox"], range(5))
    lines = [f"{first} {animal} sat{' down' * more}" for first, animal, more in words]
    shop.file("\n".join([*lines, "a"]), "train.en")
    shop.file("\n".join([*lines, "cat " * 9]), "train.de")
    (own,) = manual.follow(GUIDE, "Translate", skip=["transformers", "ids/"])
    assert tfrecord_io.info("translation").manifest.filtered_by == {"--where": 1}
    tokenizer, labels = Tokenizer.from_pretrained(T5), without_padding(own["labels"])
    assert labels == without_padding(own["source"]) and set(tokenizer.decode_batch(labels)) < {
        *lines
    }
    assert without_padding(own["decoder_input"]) == [[0, *ids[:-1]] for ids in labels]
    assert np.array(own["prompt"]).tolist() == [tokenizer.encode("The cat sat.").ids]
    vocabularies = tfrecord_io.info("words").vocabularies
    assert "fox" in vocabularies["source"] and vocabularies["source"] == vocabularies["target"]

    (found,) = manual.follow(GUIDE, "Pack texts to save padding")
    assert sum(x["target_segment_ids"].max(1).sum() for x, *_ in found["packed"]) == 64


def test_pairs_from_one_array_are_padded_only_to_the_longest(shop):
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 8, (50, 2, 1))
    np.save("tokens.npy", rng.integers(1, 99, (50, 2, 9)) * (np.arange(9) < lengths))
    (pairs,) = manual.follow(GUIDE, "Source and target from one array")
    assert pairs["source"].shape[1] == 7
    assert ((pairs["labels"] > 0).numpy() == (pairs["weights"].numpy() > 0)).all()


def test_the_tagger_learns(shop):
    rng, rows = np.random.default_rng(0), ["New\tB\nYorkers\tI\n", "a\tO\n", "new\tO\ncats\tO\n"]
    sentences = ("".join(rng.choice(rows, rng.integers(1, 6))) for _ in range(800))
    shop.file("\n".join(sentences), "entities.conll")
    keras.utils.set_random_seed(0)
    (tagger,) = manual.follow(GUIDE, "Tag each word")
    assert tagger["accuracy"] > 0.99
    ids, labels = tfrecord_io.batches("tagged/", "train")[0]
    assert (ids == 0).any() and (labels[ids == 0] == -100).all()


def test_the_tokenizers_page_gives_the_ids_of_the_library(shop):
    write_reviews(shop)
    pairs = [(f"{n} dogs run.", f"{n % 7} dogs sit.", "ab"[n % 2]) for n in range(40)]
    shop.file([("premise", "hypothesis", "judgment"), *pairs], "pairs.csv")
    single, joined = manual.follow(TOKENIZERS, skip=["nllb"])
    tokenizer = Tokenizer.from_pretrained(BERT)
    assert single["ids"].tolist() == tokenizer.encode("Warm and unhurried.").ids
    tokenizer.enable_truncation(10)
    wanted = tokenizer.encode(*(text for (text,) in joined["pair"].values())).ids
    assert np.array(joined["transform"](joined["pair"])["text"]).tolist() == [wanted]


def test_a_tokenizer_that_is_saved_for_one_language_starts_with_that_language(shop):
    """A folder with the model's name, which transformers reads first, stands in for NLLB."""
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "▁", "a", "eng_Latn", "deu_Latn"]
    model = {"type": "BPE", "vocab": {token: n for n, token in enumerate(tokens)}, "merges": []}
    folder = "facebook/nllb-200-distilled-600M"
    shop.file(word_piece(tokens, model=model, post_processor=None), f"{folder}/tokenizer.json")
    shop.file('{"tokenizer_class": "NllbTokenizer"}', f"{folder}/tokenizer_config.json")
    manual.follow(TOKENIZERS, only="nllb")
    built = shop.build_whole("n,target\n1,a\n", tokenize="target=german/tokenizer.json")
    assert [tokens[n] for n in built.column("target")[0]] == ["deu_Latn", "▁", "a", "</s>"]
