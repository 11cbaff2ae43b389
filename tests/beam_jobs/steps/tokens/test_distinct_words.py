import json
import random
from pathlib import Path

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download

from beam_jobs.steps.tokens.distinct_words import is_word_by_word
from beam_jobs.steps.tokens.ids import text_ids
from tests.tokenizer_files import characters, word_piece
from tfrecord_io.tokenizing import TextEncoder

#: Words, special tokens, other blanks, and characters that join a neighbour or vanish.
BITS = [*" " * 12, "a", "cat", "s", "New", "york", "[SEP]", "</s>", "<extra_id_1>", "'", ".", "5"]
BITS += "\t\r\n\0\x7f\xa0\xa8\u0301\u0344\u0600\u200d\u2581\u3000\uff9e\ufffdéΣ中ﬁ😀"


def differing(definition, count=3000):
    """The random texts whose ids, word by word, are not the library's for the whole text."""
    draw, encoder = random.Random(0), TextEncoder(definition)
    texts = ["".join(draw.choices(BITS, k=draw.randrange(14))) for _ in range(count)]
    texts += ["new york", "a a"]
    found = text_ids(pa.array(["cut off", *texts], pa.large_string())[1:], encoder, True)
    pairs = zip(texts, found.to_pylist(), strict=True)
    return [text for text, ids in pairs if ids != encoder.tokenizer.encode(text).ids]


def sequence(key, *parts):
    return {"type": "Sequence", key: list(parts)}


@pytest.mark.parametrize("cutting", ["BertPreTokenizer", "Whitespace", "WhitespaceSplit"])
@pytest.mark.parametrize("names", ["", "NFC", "NFKC Lowercase", "NFD StripAccents", "NFKD"])
def test_words_give_the_ids_of_the_whole_text(cutting, names):
    normalizer = sequence("normalizers", *({"type": name} for name in names.split()))
    definition = word_piece(normalizer=normalizer, pre_tokenizer={"type": cutting})
    assert is_word_by_word(definition) and differing(definition, 500) == []


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize("model", ["google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_so_they_do_for_published_tokenizers(model):
    definition = Path(hf_hub_download(model, "tokenizer.json")).read_text("utf-8")
    assert is_word_by_word(definition) and differing(definition) == []


@pytest.mark.parametrize("texts", [[], [""], ["", " ", ""], ["a"]])
def test_texts_may_have_no_words(texts):
    encoder = TextEncoder(word_piece())
    found = text_ids(pa.array(texts, pa.large_string()), encoder, True)
    assert found.to_pylist() == [encoder.tokenizer.encode(text).ids for text in texts]


ADDED = json.loads(word_piece())["added_tokens"]


@pytest.mark.parametrize(
    "definition",
    [
        word_piece(added_tokens=[*ADDED, ADDED[0] | {"id": 11, "content": "new york"}]),
        word_piece(normalizer={"type": "Replace", "pattern": {"String": "a a"}, "content": "cat"}),
        word_piece(pre_tokenizer=None),
    ],
    ids=["a token of two words", "a replacement", "no cutting"],
)
def test_a_tokenizer_that_looks_across_a_space_gets_whole_texts(definition):
    assert differing(definition, 50) and not is_word_by_word(definition)


def test_so_does_one_that_treats_the_first_word_apart_or_keeps_spaces():
    first = {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}
    parts = sequence("pretokenizers", {"type": "WhitespaceSplit"}, first)
    assert not is_word_by_word(word_piece(pre_tokenizer=parts))
    assert not is_word_by_word(characters())
