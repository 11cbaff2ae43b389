import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf
from tokenizers import Tokenizer

import tfrecord_io
from beam_jobs import build
from readers.errors import BuildError
from tests.building import Built, Workshop
from tests.tokenizer_files import CLS, PAD, SEP, TOKENS, characters, ids, padding, word_piece
from tfrecord_io.__main__ import main

BERT = "google-bert/bert-base-uncased"
IDS = {
    "A cat sat": ids("a cat sat"),
    "New Yorker cats": ids("new york ##er cat ##s"),
    "dog": ids("[UNK]"),
    "N/A": ids(""),
}


def by(key, built, *names):
    return {row[key]: [row[name] for name in names] for row in built.rows()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """From a tokenizer that would cut and pad, and that is gone by now."""
    shop = Workshop(tmp_path_factory.mktemp("ids"))
    cut = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    file = shop.file(word_piece(truncation=cut, padding=padding("[PAD]", PAD)), "t.json")
    rows = [("n", "en"), *enumerate([*IDS, "a a a a a a", "a sat cat"])]
    where = "len(en) < 8 and len(source) > 1 and 'sat c' not in en"
    flags = {"source": "en", "tokenize": f"en={file}", "where": where, "na_values": "N/A"}
    built = shop.build_whole(rows, chunk_size=30, **flags)
    os.remove(file)
    return built


def test_whole_texts_become_ids_which_len_counts(built):
    assert by("n", built, "source") == {n: [found] for n, found in enumerate(IDS.values())}
    assert (built.manifest["filtered_by"], built.warnings) == ({"--where": 2}, "")


@pytest.mark.parametrize("loader", ["load", "batches"])
def test_the_pad_id_is_the_default_pad_value(built, loader):
    def padded(**options):
        batch = next(iter(getattr(tfrecord_io, loader)(built.folder, "train", **options)))
        return sorted(np.asarray(batch).tolist())

    for options, value in (({}, PAD), ({"pad_value": {}}, PAD), ({"pad_value": 0}, 0)):
        assert padded(**options) == sorted(row + [value] * (7 - len(row)) for row in IDS.values())


def test_a_moved_dataset_serves_and_shows_its_tokens(built, tmp_path, capsys):
    folder = str(shutil.copytree(built.folder, tmp_path / "moved"))
    transform = tfrecord_io.load_transform(folder)
    expected = [row + [PAD] * (7 - len(row)) for row in [*IDS.values(), ids("")]]
    assert transform({"en": [*IDS, None]})["source"].numpy().tolist() == expected
    mapped = tf.data.Dataset.from_tensors({"source": list(IDS)}).map(transform)
    assert next(iter(mapped))["source"].numpy().tolist() == expected[:-1]
    assert tfrecord_io.info(folder).vocabularies == {"source": TOKENS}
    assert main(["head", folder]) == main(["verify", folder]) == 0
    assert "['[CLS]', '[UNK]', '[SEP]']" in capsys.readouterr().out
    os.truncate(f"{folder}/{built.manifest['tokenizers']['source']['path']}", 99)
    assert main(["verify", folder]) == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_length": 4, "keep_last": True}, ids("a cat")),
        ({"pad_to_multiple_of": 4}, [*ids("a cat sat"), PAD, PAD, PAD]),
    ],
)
def test_serving_truncates_and_pads_as_the_loader_does(built, options, expected):
    served = tfrecord_io.load_transform(built.folder, **options)({"en": ["A cat sat"]})
    assert served["source"].numpy().tolist() == [expected]
    assert expected in tfrecord_io.batches(built.folder, "train", **options)[0].tolist()


def test_it_combines_with_fitted_flags_on_other_columns(shop):
    file = shop.file(characters(), "t.json")
    built = shop.build_whole(
        'n,text,town\n1,"ab ",x y\n3, a b,x\n',
        tokenize={"text": file, "town": "whitespace"},
        normalize="n",
    )
    assert by("n", built, "text", "town") == {-1: [[1, 2, 0], [4, 5]], 1: [[1, 0, 2], [4]]}
    assert 'tokenizer of "text" has no pad token' in built.warnings
    transform = tfrecord_io.load_transform(built.folder)
    served = transform({"n": [1], "text": ["ab "], "town": ["x y"]})
    served = {name: values.numpy().tolist() for name, values in served.items()}
    assert served == {"n": [-1], "text": [[1, 2, 0]], "town": [[4, 5]]}
    assert list(transform({"n": [3]})) == ["n"]


def test_a_document_is_cut_into_windows_of_tokens(shop):
    file = shop.file(word_piece(), "t.json")
    flags = {"format": "lines", "tokenize": f"text={file}", "window": 3, "dedupe": True}
    built = shop.build_whole("a cats sat a\nA CATS\n", **flags)
    assert sorted(built.column("text")) == [ids("a cat")[:3], ids("##s sat a")[1:4]]
    assert "drops the 3 tokens" in built.warnings


TAGGED = [("New", "B"), ("Yorker", "I"), ("\u200d", "O"), ("cats", "O")]
WORDS = [word for word, _ in TAGGED]


@pytest.mark.parametrize(
    ("content", "flags", "served"),
    [
        ("".join(f"{w}\t{t}\n" for w, t in TAGGED), {"format": "conll"}, WORDS),
        (f"c0,c1\n{'  '.join(WORDS)},B I O O\n", {}, " ".join(WORDS)),
        ([("s", "c0", "c1"), *((1, *row) for row in TAGGED)], {"sequence_id": "s"}, WORDS),
    ],
)
def test_a_words_class_goes_to_its_first_token(shop, capsys, content, flags, served):
    file = shop.file(word_piece(), "t.json")
    flags |= {"source": "c0", "step_labels": "c1", "where": "len(c0) == len(c1) == 7"}
    built = shop.build_whole(content, tokenize=f"c0={file}", **flags)
    (row,) = built.rows()
    assert row["source"] == ids("new york ##er cat ##s")
    assert row["target"] == [-100, 0, 1, -100, 2, -100, -100]
    assert built.manifest["splits"]["train"]["step_counts"] == {"B": 1, "I": 1, "O": 1}
    assert "no token for 1 word" in built.warnings
    found = tfrecord_io.load_transform(built.folder)({"c0": [served, served[:0]]})["source"]
    assert found.numpy().tolist() == [row["source"], [CLS, SEP, *[PAD] * 5]]
    assert main(["head", str(built.folder)]) == 0
    assert "[-, 'B', 'I', -, 'O', -, -]" in capsys.readouterr().out


def test_the_printed_call_of_batches_pads_step_labels_with_no_class(shop, capsys):
    text = shop.file("New\tB\nYork\tI\n\nsat\tO\n", "a.conll")
    flags = ["--input", text, "--step-labels=c1", "--vocabulary=c0", "--splits=train=1"]
    assert build.main([*flags, f"--output={shop.folder}/out"]) == 0
    ((_, y),) = eval(capsys.readouterr().out.splitlines()[-1])
    assert sorted(y.tolist()) == [[0, 1], [2, -100]]


def test_windows_keep_the_classes_of_their_tokens_and_need_one(shop, capsys):
    text = shop.file("New\tB\nYorkerers\tI\nsat\tO\n", "a.conll")
    flags = ["--input", text, "--step-labels=c1", "--window=2", "--stride=1", "--splits=train=1"]
    flags += [f"--tokenize=c0={shop.file(word_piece(), 't.json')}", f"--output={shop.folder}/out"]
    assert build.main(flags) == 0
    assert "sample_weight=True, ignore_value=-100)" in capsys.readouterr().out
    built = Built(shop.folder / "out")
    tokens, classes = ids("new york ##er ##er ##s sat"), [-100, 0, 1, -100, -100, -100, 2, -100]
    expected = [(tokens[n : n + 2], classes[n : n + 2]) for n in (0, 1, 2, 5, 6)]
    assert sorted((row["c0"], row["target"]) for row in built.rows()) == sorted(expected)
    assert built.manifest["filtered_by"] == {"--step-labels": 2}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"tokenize": "n={}", "type": "n=int64"}, "--type n=string"),
        ({"tokenize": "t={}", "vocabulary": "t"}, "Remove it from one"),
        ({"tokenize": "t={}", "vocabulary_size": 9}, "--vocabulary-size applies only to a fitted"),
        (
            {"tokenize": "t={}", "step_labels": "u"},
            r'line 2: "u" has 1 classes and "t" has 2 words',
        ),
        ({"tokenize": "t={}", "step_labels": "u", "type": "n=list:int64"}, "in --source"),
    ],
)
def test_what_it_cant_do_is_refused_with_a_remedy(shop, flags, message):
    tokenize = flags["tokenize"].format(shop.file(word_piece(), "t.json"))
    with pytest.raises(BuildError, match=message):
        shop.build("n,t,u\n1,a cats,O\n", **flags | {"tokenize": tokenize})


def test_a_target_that_is_picked_from_the_steps_is_refused_until_it_is_context(shop):
    rows, flags = "id,x,t\n1,2,a cat\n1,3,a cat\n", {"sequence_id": "id", "target": "t"}
    flags["tokenize"] = f"t={shop.file(word_piece(), 't.json')}"
    with pytest.raises(BuildError, match="name it in --context too"):
        shop.build_whole(rows, **flags)
    assert shop.build_whole(rows, **flags, context="t").column("target") == [ids("a cat")]


def test_ntrex_gets_the_ids_of_the_library(shop, public_data):
    models = {"source": BERT, "target": "google-t5/t5-small"}
    library = [Tokenizer.from_pretrained(model) for model in models.values()]
    english = public_data / "ntrex/newstest2019-src.eng.txt"
    others = sorted((public_data / "ntrex").glob("*-ref.*"))
    sides = [english.read_text().split("\n")[:-1] * 3]
    sides += [[line for path in others for line in path.read_text().split("\n")[:-1]]]
    built = shop.build(
        input=shop.file("\r\n".join(sides[0]), "source.txt"),
        target_input=shop.file("\r\n".join(sides[1]), "target.txt"),
        tokenize={name: f"hub:{model}" for name, model in models.items()},
    )
    expected = [[library[n].encode(line).ids for line in sides[n]] for n in (0, 1)]
    stored = sorted((row["source"], row["target"]) for row in built.rows())
    assert len(stored) == 3 * 1997 and stored == sorted(zip(*expected, strict=True))
    sizes = [len(tokens) for tokens in tfrecord_io.info(built.folder).vocabularies.values()]
    assert sizes == [each.get_vocab_size() for each in library]


def test_wnut17_keeps_its_tags_and_a_tagger_learns_with_no_loss_from_padding(shop, public_data):
    truth = json.loads((public_data / "wnut17/truth.json").read_text())
    files = {"train": "wnut17train.conll", "test": "emerging.dev.conll"}
    flags = {"split_input": {split: public_data / "wnut17" / name for split, name in files.items()}}
    words = shop.build(**flags, step_labels="c1")
    built = shop.build(**flags, step_labels="c1", tokenize=f"c0=hub:{BERT}")
    about, library = tfrecord_io.info(built.folder), Tokenizer.from_pretrained(BERT)
    for split, name in files.items():
        rows = words.rows(split)
        tags = Counter(about.classes[n] for row in rows for n in row["target"])
        assert (len(rows), tags) == (truth[name]["sentences"], truth[name]["tags"])
        assert sum(len(row["c0"]) for row in rows) == truth[name]["tokens"]
        expected = []
        for row in rows:
            pieces = library.encode_batch(row["c0"], add_special_tokens=False)
            tagged = zip(row["target"], map(len, pieces), strict=True)
            classes = [-100 if n else tag for tag, size in tagged for n in range(size)]
            expected.append((library.encode(" ".join(row["c0"])).ids, [-100, *classes, -100]))
        assert sorted((row["c0"], row["target"]) for row in built.rows(split)) == sorted(expected)
    assert "no token for 4 words" in built.warnings

    keras.utils.set_random_seed(0)
    shape = len(about.vocabularies["c0"]), len(about.classes)
    model = keras.Sequential([keras.layers.Embedding(*shape)])
    loss = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=-100, reduction="sum")
    model.compile(keras.optimizers.Adam(0.1), loss)
    options = {"sample_weight": True, "ignore_value": -100, "batch_size": 128}
    train = tfrecord_io.load(built.folder, "train", **options)
    model.build((None, None))
    before = model.get_weights()[0]
    model.fit(train, epochs=3, shuffle=False, verbose=0)
    (scores,) = model.get_weights()  # of each class, for each token
    assert (scores[0] == before[0]).all()  # the pad token's, which no loss has reached
    ids, classes = (np.concatenate(built.column(name, "train")) for name in ("c0", "target"))
    is_right, is_named = scores.argmax(1)[ids] == classes, classes != about.classes.index("O")
    assert is_right[classes >= 0].mean() > 0.97  # 0.95 are O
    assert is_right[(classes >= 0) & is_named].mean() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("model", ["FacebookAI/roberta-base", "distilbert/distilgpt2"])
def test_a_first_word_gets_the_ids_that_it_has_later(shop, model):
    from transformers import AutoTokenizer

    words, file = ["Paris", "loves", "Paris"], "Paris B-LOC\nloves O\nParis B-LOC\n"
    built = shop.build_whole(file, format="conll", step_labels="c1", tokenize=f"c0=hub:{model}")
    tokenizer = AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    expected = tokenizer(words, is_split_into_words=True).input_ids
    served = tfrecord_io.load_transform(built.folder)({"c0": [words]})["c0"]
    assert built.column("c0") == served.numpy().tolist() == [expected]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_worker_encodes_on_one_thread():
    code = f"""
import os
from tfrecord_io.tokenizing import TextEncoder, use_one_thread
use_one_thread()
before = len(os.listdir("/proc/self/task"))
TextEncoder({word_piece()!r}).texts([["a cat sat"] * 5000])
assert len(os.listdir("/proc/self/task")) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)
