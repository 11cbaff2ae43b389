import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tokenizer_files import characters, word_piece
from tfrecord_io.tokenizing import TextEncoder

WORDS = ["a", "ab", "cats", "Yorkerb", "b"]


@pytest.mark.parametrize(
    "definition", [word_piece(), characters().replace("0.5", "null")], ids="wc"
)
@pytest.mark.parametrize("space_first", [True, False])
@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, len(WORDS) - 1), max_size=4), max_size=4))
def test_words_get_the_ids_of_their_sentence_and_know_where_each_starts(
    definition, space_first, sentences
):
    encoder = TextEncoder(definition)
    indices = np.array([index for sentence in sentences for index in sentence], np.int64)
    counts = np.array(list(map(len, sentences)), np.int64)
    found, started = encoder.words(WORDS, indices, counts, space_first)

    def encoded(sentence, **options):
        text = "".join(" " + WORDS[n] for n in sentence)
        return encoder.tokenizer.encode(text if space_first else text[1:], **options).ids

    ids, firsts = [], []
    for sentence in sentences:
        start = len(ids) + len(encoded([])) // 2
        for word in range(len(sentence)):
            firsts.append(start + len(encoded(sentence[:word], add_special_tokens=False)))
        ids += encoded(sentence)
    assert found.ids.tolist() == ids
    assert found.counts.tolist() == [len(encoded(sentence)) for sentence in sentences]
    places = {first: word for word, first in enumerate(firsts)}
    assert started.tolist() == [places.get(place, -1) for place in range(len(ids))]
