"""Two joined texts in both loaders, against the tokenizers library."""

import itertools

import numpy as np
import pytest
from tokenizers import Tokenizer

import tfrecord_io
from tests.tfrecord_io.test_steps import only_batch
from tests.tfrecord_io.texts import joined_pairs
from tests.tokenizer_files import TOKENS, word_piece

WORDS = ["a", "cat", "sat", "new", "york", "cat", "a", "new"]
PAIRS = [(WORDS[:m], WORDS[::-1][:n]) for m, n in itertools.product(range(9), repeat=2)]
LOADERS = [("batches", {}), ("load", {}), ("load", {"indexed": True})]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    ids = [[list(map(TOKENS.index, words)) for words in pair] for pair in PAIRS]
    return joined_pairs(tmp_path_factory.mktemp("joined"), ids)


def encodings(length, side="post"):
    tokenizer = Tokenizer.from_str(word_piece())
    tokenizer.enable_truncation(length, direction="right" if side == "post" else "left")
    return tokenizer.encode_batch([(" ".join(first), " ".join(second)) for first, second in PAIRS])


@pytest.mark.parametrize(("loader", "more"), LOADERS)
@pytest.mark.parametrize("side", ["post", "pre"])
def test_truncating_shortens_the_longer_text_first(folder, loader, more, side):
    for length in range(3, 21) if loader == "batches" else (8, 11):
        arguments = {"max_length": length, "truncating": side, "pad_to": None, "batch_size": 99}
        x, _ = only_batch(loader, folder, features=["text", "start"], **arguments, **more)
        wanted = encodings(length, side)
        assert x["text"] == [each.ids for each in wanted]
        assert x["start"] == [each.type_ids.index(1) for each in wanted]


@pytest.mark.parametrize(("loader", "more"), LOADERS)
def test_the_default_x_is_the_ids_alone(folder, loader, more):
    x, _ = only_batch(loader, folder, max_length=9, pad_to=None, batch_size=99, **more)
    assert x == [each.ids for each in encodings(9)]


@pytest.mark.parametrize("loader", ["batches", "load"])
@pytest.mark.parametrize("start", [[], [0]])
def test_teacher_forcing_shifts_the_truncated_texts(folder, loader, start):
    arguments = {"teacher_forcing": True, "start_id": next(iter(start), None), "pad_to": None}
    x, y = only_batch(loader, folder, max_length=8, batch_size=99, **arguments)
    wanted = [start + each.ids for each in encodings(9 - len(start))]
    assert (x, y) == ([ids[:-1] for ids in wanted], [ids[1:] for ids in wanted])


def test_small_batches_and_packed_rows_are_truncated_alike(folder):
    wanted = [each.ids for each in encodings(12)]
    options = {"features": ["text", "text_mask"], "shuffle": False, "batch_size": 4}
    batches = tfrecord_io.batches(folder, max_length=12, **options)
    rows = [row for x, _ in batches for row in zip(x["text"], x["text_mask"], strict=True)]
    assert [ids[mask].tolist() for ids, mask in rows] == wanted
    found = []
    for x, _ in tfrecord_io.batches(folder, pack=12):
        for ids, segments in zip(x["text"], x["text_segment_ids"], strict=True):
            found += [ids[segments == n].tolist() for n in np.unique(segments[segments > 0])]
    assert sorted(found) == sorted(wanted)


@pytest.mark.parametrize("loader", ["batches", "load"])
def test_a_length_must_hold_the_special_tokens(folder, loader):
    with pytest.raises(ValueError, match=r"3 special tokens.*larger max_length"):
        getattr(tfrecord_io, loader)(folder, max_length=2)
