"""What `for_transformers` chooses and refuses. tests/hosts gives its batches to real models."""

import json
import pickle

import pytest
from tokenizers import Tokenizer

import tfrecord_io
from tests.stock import feature
from tests.tfrecord_io.texts import joined_pairs, tokenized
from tests.tokenizer_files import CLS, PAD, SEP, word_piece

IDS = feature("int64", [None])
TEXTS = [[CLS, 4, 5, 7, SEP], [CLS, 8, SEP]]


def dataset(folder, features, *columns, tokenizers=("text",), **more):
    entries = {name: {} for name in tokenizers if name in features}
    return tokenized(folder, features, zip(*columns, strict=True), entries, **more)


def as_lists(examples):
    return {key: [each[key].tolist() for each in examples] for key in examples[0]}


def together(folder, length=None, **arguments):
    examples = tfrecord_io.examples(folder, **arguments).for_transformers(length)
    return as_lists(pickle.loads(pickle.dumps(examples)).__getitems__([0, 1]))


def test_examples_are_padded_only_when_they_are_asked_for_together(tmp_path):
    folder = joined_pairs(tmp_path, [([4, 5], [7]), ([], [8])])
    assert together(folder) == {
        "input_ids": [[CLS, 4, 5, SEP, 7, SEP], [CLS, SEP, 8, SEP, PAD, PAD]],
        "attention_mask": [[1] * 6, [1, 1, 1, 1, 0, 0]],
        "token_type_ids": [[0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 0, 0]],
        "labels": [0, 1],
    }
    examples = tfrecord_io.examples(folder).for_transformers()
    assert as_lists(list(examples)) == as_lists([examples[0], examples[1]])
    assert examples[1]["input_ids"].tolist() == [CLS, SEP, 8, SEP]
    assert "labels" not in together(folder, features="text")


def test_of_two_joined_texts_with_no_label_only_the_second_counts(tmp_path):
    folder = joined_pairs(tmp_path, [([4, 5, 9], [7]), ([], [8])], labelled=False)
    found = together(folder, 5)
    assert found["labels"] == [[-100, -100, -100, 7, SEP], [-100, -100, 8, SEP, -100]]
    assert "token_type_ids" not in found


def test_stored_inputs_and_labels_are_truncated_alike(tmp_path):
    features = dict.fromkeys(["input_ids", "labels", "token_type_ids", "other"], IDS)
    columns = [[5, 6, 7, 8], [9]], [[-100, 6, 7, 8], [9]], [[0, 0, 1, 1], [0]], [[1], [2]]
    assert together(dataset(tmp_path, features, *columns), 3) == {
        "input_ids": [[5, 6, 7], [9, 0, 0]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "token_type_ids": [[0, 0, 1], [0, 0, 0]],
        "labels": [[-100, 6, 7], [9, -100, -100]],
    }


def test_ids_of_a_fixed_length_are_truncated_too(tmp_path):
    folder = dataset(tmp_path, {"ids": feature("int64", [3])}, [[4, 5, 6], [7, 8, 9]])
    assert together(folder, 2)["labels"] == [[4, 5], [7, 8]]


def test_a_template_keeps_all_its_special_tokens(tmp_path):
    pieces = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "e", "type_id": 0}}]
    end = {"e": {"id": "e", "ids": [SEP, CLS], "tokens": ["[SEP]", "[CLS]"]}}
    template = {"type": "TemplateProcessing", "single": pieces, "pair": [], "special_tokens": end}
    definition = word_piece(post_processor={"type": "Sequence", "processors": [template]})
    tokenizer, texts = Tokenizer.from_str(definition), ["a cat sat", "new york"]
    ids = [each.ids for each in tokenizer.encode_batch(texts)]
    folder = dataset(tmp_path, {"text": IDS}, ids, definition=definition)
    tokenizer.enable_truncation(3)
    assert together(folder, 3)["input_ids"] == [each.ids for each in tokenizer.encode_batch(texts)]


def test_a_damaged_tokenizer_is_named(tmp_path):
    folder = dataset(tmp_path, {"text": IDS}, TEXTS, definition=json.dumps([]))
    with pytest.raises(tfrecord_io.DatasetError, match=r"tokenizer\.json is not a tokenizer"):
        together(folder)


def test_features_chooses_among_several_texts(tmp_path):
    folder = dataset(tmp_path, {"a": IDS, "b": IDS}, TEXTS, TEXTS[::-1], tokenizers="ab")
    with pytest.raises(ValueError, match=r"\['a', 'b'\]. Choose one with `features`.* A\+B"):
        together(folder)
    assert together(folder, features="b")["input_ids"][1] == TEXTS[0]


LABEL = {"y": feature("int64", role="label")}
PAIR = {"target": feature("int64", [None], "target")}


@pytest.mark.parametrize(
    ("other", "values", "arguments", "message"),
    [
        (PAIR, TEXTS, {"pack": 8}, "encoder and decoder .* Use max_tokens"),
        (LABEL, [0, 1], {"pack": 8}, "classifier .* Use max_tokens"),
        (LABEL, [0, 1], {"one_hot": True}, "one_hot=True .* Leave it out"),
        (LABEL, [0, 1], {"padding": "pre"}, "moves the tokens' positions"),
        (LABEL, [0, 1], {"pad_to": None}, "takes padded tensors"),
        (LABEL, [0, 1], {"max_length": 1}, "2 special tokens"),
        (LABEL, [0, 1], {"features": "y"}, "needs token ids.* --tokenize"),
        (LABEL, [0, 1], {"supervised": False, "pad_last_batch": True}, "mark a row as filler"),
        (PAIR, TEXTS, {"teacher_forcing": True}, "teacher_forcing=True .* Leave it out"),
        ({"y": feature("float32", role="target")}, [0, 1], {"pad_last_batch": True}, "filler"),
        ({"y": feature("string", role="target")}, "ab", {}, 'labels from "y".* --tokenize'),
    ],
)
def test_what_cannot_be_right_is_refused(tmp_path, other, values, arguments, message):
    folder = dataset(tmp_path, {"text": IDS} | other, TEXTS, values, classes="ab")
    batches = tfrecord_io.batches(folder, **arguments)
    with pytest.raises(ValueError, match=message):
        batches.for_transformers()


def test_a_weight_is_refused_until_features_names_it(tmp_path):
    features = {"text": IDS, **LABEL, "w": feature("float32", role="weight")}
    folder = dataset(tmp_path, features, TEXTS, [0, 1], [0.5, 3], classes="ab")
    with pytest.raises(ValueError, match=r"weighted by \"w\".* features=\['text', 'y', 'w'\]"):
        tfrecord_io.batches(folder, features="text").for_transformers()
    with pytest.raises(ValueError, match='weighted by "w"'):
        together(folder)
    found = together(folder, features=["text", "y", "w"])
    assert found["sample_weight"] == [0.5, 3] and found["labels"] == [0, 1]
    assert together(folder, features="text").keys() == {"input_ids", "attention_mask"}
