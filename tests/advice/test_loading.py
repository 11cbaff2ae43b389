"""Advice from the loaders and from `python -m tfrecord_io` about how to build."""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import tensorflow as tf

import tfrecord_io
from beam_jobs.output import tokenizers
from tests.advice.following import Case, Remedy, following
from tests.advice.inputs import ROWS, TEXTS
from tests.tokenizer_files import ids, word_piece
from tfrecord_io.__main__ import main

FIRST = "--input a.csv --label y"
TEXT = "--input a.csv --splits train=1 --overwrite"
WEIGHTED = f"{TEXT} --label y --tokenize q=t.json"
HUB = partial(mock.patch.object, tokenizers, "_from_hub", lambda *_: (word_piece().encode(), None))


def command(name, *flags):
    """Returns a `use` that runs this command of `python -m tfrecord_io`."""

    def run(folder):
        with redirect_stderr(io.StringIO()) as printed, redirect_stdout(io.StringIO()):
            if main([name, folder, *flags]):
                raise ValueError(printed.getvalue())

    return run


def for_transformers(folder, **options):
    return tfrecord_io.examples(folder, "train", **options).for_transformers()


def only_label_a(folder, **options):
    batches = tfrecord_io.load(folder, "train", batch_size=4, labels=["a"], **options)
    assert [int(label) for _, labels in batches for label in labels] == [0] * 8


def damage_a_shard():
    next(Path("out").rglob("train*.tfrecord")).write_bytes(b"damaged")


def miscount():
    manifest = json.loads(Path("out/manifest.json").read_text())
    manifest["splits"]["train"]["examples"] += 1
    Path("out/manifest.json").write_text(json.dumps(manifest))


def mix_folds():
    shutil.rmtree("out/fold-1")
    shutil.copytree("other/fold-1", "out/fold-1")


def write_records(path):
    label = tf.train.Feature(bytes_list={"value": [b"cat"]})
    number = tf.train.Feature(int64_list={"value": [7]})
    with tf.io.TFRecordWriter(str(path)) as file:
        file.write(
            tf.train.Example(features={"feature": {"y": label, "n": number}}).SerializeToString()
        )


IMPORT = "--input 'theirs/*tfrec*' --format tfrecord --output dataset/"

CASES = {
    "the folder above a dataset": Case(
        "There is no dataset in",
        ROWS,
        "--input a.csv --output out/made --overwrite",
        Remedy(use=tfrecord_io.info),
        before="--input a.csv --output out/made",
        use=lambda _: tfrecord_io.info("out"),
    ),
    "an unknown split": Case(
        "Give --split one of",
        ROWS,
        f"{FIRST} --overwrite",
        Remedy(use=command("head", "--split", "validation")),
        before=FIRST,
        use=command("head", "--split", "dev"),
    ),
    "a damaged shard": Case(
        "Copy these files again",
        ROWS,
        FIRST,
        Remedy("--overwrite", gives=20),
        before=(FIRST, damage_a_shard),
        use=command("verify"),
    ),
    "counts that don't add up": Case(
        "{} {}. Copy it again, or rebuild with",
        ROWS,
        FIRST,
        Remedy("--overwrite", gives=20),
        before=(FIRST, miscount),
        use=tfrecord_io.info,
    ),
    "folds of two builds": Case(
        "are folds of two different builds",
        ROWS,
        f"{FIRST} --folds 2",
        Remedy("--overwrite"),
        before=(f"{FIRST} --folds 2", f"{FIRST} --folds 2 --seed 1 --output other", mix_folds),
        use=lambda folder: tfrecord_io.info(f"{folder}/fold-1"),
    ),
    "another program's records": Case(
        "import them once with",
        {"theirs/a.tfrecord": write_records},
        "--splits train=1",
        Remedy(IMPORT, use=tfrecord_io.info, gives={"n": [7]}),
        Remedy(f"{IMPORT} --label <y>", use=tfrecord_io.info, gives={"y": ["cat"]}),
        use=lambda _: tfrecord_io.info("theirs"),
    ),
    "one label of mixed shards": Case(
        "It needs indexed=True, or a dataset",
        ROWS,
        f"{FIRST} --overwrite",
        "--shard-layout by-label",
        Remedy(use=partial(only_label_a, indexed=True)),
        before=FIRST,
        use=only_label_a,
    ),
    "no transform to serve": Case(
        "has no transform: it was built without",
        ROWS,
        f"{FIRST} --overwrite",
        "--tokenize <town=chars>",
        "--normalize <x>",
        before=FIRST,
        use=tfrecord_io.load_transform,
    ),
    "no token ids": Case(
        "for_transformers() needs token ids",
        TEXTS,
        f"{TEXT} --label y",
        Remedy("--tokenize <q=hub:model>", gives={"q": [ids("a cat"), ids("new york")]}),
        before=f"{TEXT} --label y",
        use=for_transformers,
        patch=HUB,
    ),
    "two features of token ids": Case(
        "needs one feature of token ids",
        TEXTS,
        f"{TEXT} --label y",
        "--tokenize <q+r=hub:model>",
        Remedy("--tokenize <q,r=hub:model>", use=partial(for_transformers, features=["q"])),
        before=f"{TEXT} --label y --tokenize q,r=hub:model",
        use=for_transformers,
        patch=HUB,
    ),
    "weights for a transformers model": Case(
        "takes no weights",
        TEXTS | {"a.csv": "q,w,y\na cat,0.5,p\nnew york,2,n\n"},
        f"{WEIGHTED} --weight w",
        Remedy(use=partial(for_transformers, features=["q", "y", "w"])),
        Remedy(without="--weight"),
        before=f"{WEIGHTED} --weight w",
        use=for_transformers,
    ),
    "a target of text": Case(
        "can't make labels from",
        TEXTS,
        f"{TEXT} --source q --target r --tokenize q=t.json",
        "--tokenize <r=t.json>",
        Remedy("--label <r>", without="--target"),
        before=f"{TEXT} --source q --target r --tokenize q=t.json",
        use=for_transformers,
    ),
}
EXEMPT = {
    "the build's --output": "It is a part of --help.",
    "It needs {}=True.": "It names a loader's keyword, and no flag.",
}
test_the_advice_works = following(CASES, "a damaged shard")
