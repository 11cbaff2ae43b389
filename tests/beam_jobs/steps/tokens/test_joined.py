"""--tokenize A+B, and --bos-eos with a pretrained tokenizer, against the libraries' own ids."""

import json
import shlex

import pytest
import tensorflow as tf
from tokenizers import Tokenizer

import tfrecord_io
from beam_jobs import build
from readers.errors import BuildError
from tests.building import Built, Workshop
from tests.tokenizer_files import PAD, TOKENS, ids, word_piece
from tfrecord_io import DatasetError, Manifest
from tfrecord_io.__main__ import main

PAIRS = [("A cat", "sat"), ("", "cats"), ("New Yorker cats sat", ""), ("", ""), ("a a a", "a a a")]
LIBRARY = Tokenizer.from_str(word_piece())
#: Adds no special token, as GPT-2's. Its end token has the id 2.
BARE = word_piece([*TOKENS[:2], "<|endoftext|>", *TOKENS[3:]], post_processor=None)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """One column has a plus sign in its name, and the other the name of the feature."""
    shop = Workshop(tmp_path_factory.mktemp("joined"))
    pairs = [*PAIRS, PAIRS[0], ("A", "cat sat"), ("a " * 9, "a")]
    rows = [("n", "c++", "text"), *((n, *pair) for n, pair in enumerate(pairs))]
    tokenize = f"c+++text={shop.file(word_piece(), 't.json')}"
    flags = {"id": "n", "dedupe": True, "where": "len(text) < 13", "chunk_size": 30}
    return shop.build_whole(rows, tokenize=tokenize, **flags)


def stored(built):
    return [(r["text"], r["text_second_start"]) for r in sorted(built.rows(), key=lambda r: r["n"])]


def expected(pairs):
    return [(each.ids, each.type_ids.index(1)) for each in LIBRARY.encode_batch(pairs)]


def test_two_texts_get_the_template_for_a_pair(built, capsys):
    assert stored(built) == expected([*PAIRS, ("A", "cat sat")])
    assert list(built.features) == ["n", "text", "text_second_start"]
    assert (built.manifest["filtered_by"], built.warnings) == ({"--dedupe": 1, "--where": 1}, "")
    assert built.manifest["tokenizers"]["text"]["joined"] == {
        "columns": ["c++", "text"],
        "second_start": "text_second_start",
        "before": [0],
        "between": [0],
        "after": [1],
        "first_type": 0,
        "second_type": 1,
    }
    assert main(["head", str(built.folder), "-n9"]) == main(["verify", str(built.folder)]) == 0
    assert "['[CLS]', '[SEP]', '[SEP]']" in capsys.readouterr().out


@pytest.mark.parametrize("side", ["post", "pre"])
@pytest.mark.parametrize("length", [6, 7, 20])
def test_serving_takes_both_columns_and_truncates_the_longer_first(built, length, side):
    library = Tokenizer.from_str(word_piece())
    library.enable_truncation(length, direction={"post": "right", "pre": "left"}[side])
    library.enable_padding(pad_id=PAD)
    wanted = library.encode_batch(PAIRS)
    transform = tfrecord_io.load_transform(built.folder, max_length=length, truncating=side)
    raw = {"c++": [first for first, _ in PAIRS], "text": [second for _, second in PAIRS]}
    for found in (transform(raw), *tf.data.Dataset.from_tensors(raw).map(transform)):
        assert found["text"].numpy().tolist() == [each.ids for each in wanted]
        assert list(found["text_second_start"]) == [each.type_ids.index(1) for each in wanted]
    with pytest.raises(ValueError, match=r"also takes \['c\+\+'\]"):
        transform({"text": ["a"]})


def test_folds_with_a_group_of_first_texts_and_a_fitted_column(shop):
    rows = [("n", "a", "b", "size"), *((n, "a " * n + "cat", "sat", 2.5) for n in range(8))]
    flags = ["--group-by=a", "--fill-missing=size=0", "--max-length=10", "--splits=train=1"]
    tokenize, out = f"a+b={shop.file(word_piece(), 't.json')}", shop.folder / "folds"
    flags += ["--input", shop.file(rows), "--tokenize", tokenize, "--folds=2", f"--output={out}"]
    assert build.main(flags) == 0
    fold = Built(out / "fold-1")
    assert stored(fold) == expected([row[1:3] for row in rows[1:7]])
    assert fold.features["a"]["role"] == "group" and "b" not in fold.features
    served = tfrecord_io.load_transform(fold.folder)({"a": ["cat"], "b": [None], "size": [None]})
    served = {name: served[name].numpy().tolist() for name in ("text", "text_second_start", "size")}
    assert served == {"text": [[*ids("cat"), 2]], "text_second_start": [3], "size": [0]}


def test_an_end_token_is_added_in_the_build_in_later_ones_and_in_serving(shop):
    bare, bert = shop.file(BARE, "bare.json"), shop.file(word_piece(), "bert.json")
    tokenize = {"a+b": bare, "c": bare, "d": bert}
    first = shop.build_whole("n,a,b,c,d\n0,a,cat sat,sat,sat\n", tokenize=tokenize, bos_eos=True)
    joined = first.manifest["tokenizers"]["text"]["joined"]
    assert [joined[key] for key in ("before", "between", "after")] == [[], [], [1]]
    assert first.manifest["transform"] is None
    new = shop.file("n,a,b,c,d\n1,cat,,,\n")
    like = shop.build(input=new, like=first.folder)
    both = shop.build(input=new, append=True, output=first.folder)
    rows = [
        {"n": 0, "c": [7, 2], "d": ids("sat"), "text": [4, 5, 7, 2], "text_second_start": 1},
        {"n": 1, "c": [2], "d": ids(""), "text": [5, 2], "text_second_start": 1},
    ]
    assert (both.rows(), like.rows()) == (rows, rows[1:])
    served = tfrecord_io.load_transform(like.folder)({"a": ["a"], "b": ["cat sat"], "c": ["sat"]})
    assert all(rows[0][name] == served[name].numpy().tolist()[0] for name in ("c", "text"))
    with pytest.raises(BuildError, match='no column "b"'):
        shop.build("n,a,c,d\n2,a,a,a\n", like=first.folder)


@pytest.mark.parametrize(
    ("entry", "flags", "message"),
    [
        ("a+b", {}, 'two features would be called "text".*--drop'),
        ("a+c", {}, 'no column "c"'),
        ("a+b+text", {}, "exactly two columns"),
        ("a+n", {"type": "n=int64"}, "--type n=string"),
        ("a+b", {"window": 2}, "can't be used with --window"),
        ("a+b", {"step_labels": "text"}, "can't be used with --step-labels"),
        ("a+b,b+text", {}, "so does another A\\+B"),
    ],
)
def test_what_cant_be_joined_is_refused(shop, entry, flags, message):
    tokenize = {entry: shop.file(word_piece(), "t.json")}
    with pytest.raises(BuildError, match=message):
        shop.build("n,a,b,text\n1,a,cat,sat\n", tokenize=tokenize, **flags)


def test_a_column_with_a_plus_sign_is_one_text_and_may_be_selected(shop):
    tokenize = f"a+b={shop.file(word_piece(), 't.json')}"
    built = shop.build_whole("a,b,a+b\na,cat,sat\n", header=True, select="a+b", tokenize=tokenize)
    assert (built.rows(), built.warnings) == ([{"a+b": ids("sat")}], "")


def test_a_stack_of_two_texts_is_refused_with_the_flag_that_joins_them(shop):
    rows, file = "n,a,b\n0,A cat,sat\n", shop.file(word_piece(), "t.json")
    with pytest.raises(BuildError, match="leave out --stack") as caught:
        shop.build(rows, stack="text=a,b", tokenize=f"text={file}")
    advice = shlex.split(str(caught.value).partition(" and give ")[2].rstrip("."))
    out = shop.folder / "out"
    assert build.main([*advice, "--input", shop.file(rows), f"--output={out}", "--quiet"]) == 0
    assert stored(Built(out)) == expected(PAIRS[:1])


@pytest.mark.parametrize(
    ("column", "messages"),
    [("m", ["A cat sat", "cats", "a cat"]), ("m.content", [{"role": "user", "content": "cat"}])],
)
def test_lists_of_whole_messages_are_refused(shop, column, messages):
    file = shop.file(json.dumps({"m": messages}), "chat.jsonl")
    with pytest.raises(BuildError, match=r"A\+B=.*transformers\.md#chat-data"):
        shop.build(input=file, tokenize={column: shop.file(word_piece(), "t.json")})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"columns": ["a"]}, "not join exactly two texts"),
        ({"second_start": "absent"}, "not a feature of one integer"),
        ({"second_start": "text"}, "not a feature of one integer"),
    ],
)
def test_a_manifest_must_have_what_its_joined_texts_name(built, change, message):
    manifest = json.loads(json.dumps(built.manifest))
    manifest["tokenizers"]["text"]["joined"] |= change
    with pytest.raises(DatasetError, match=message):
        Manifest.from_json(json.dumps(manifest))


@pytest.mark.parametrize(
    ("model", "end"),
    [
        ("google-bert/bert-base-uncased", []),
        ("FacebookAI/roberta-base", []),
        ("google/flan-t5-small", []),
        ("distilbert/distilgpt2", [50256]),
    ],
)
def test_sick_gets_the_ids_and_types_of_auto_tokenizer(shop, public_data, model, end):
    from transformers import AutoTokenizer

    lines = (public_data / "sick/SICK_train.txt").read_text().splitlines()[1:]
    pairs = [line.split("\t")[1:3] for line in lines]
    pairs += [["", "b"], ["a", ""], [" two  blanks ", "at the end \n"]]
    rows = (json.dumps({"n": n, "a": a, "b": b}) + "\n" for n, (a, b) in enumerate(pairs))
    file = shop.file("".join(rows), "pairs.jsonl")
    built = shop.build_whole(input=file, tokenize=f"a+b=hub:{model}", bos_eos=True)
    tokenizer, (a, b) = AutoTokenizer.from_pretrained(model), map(list, zip(*pairs, strict=True))
    wanted, found = tokenizer(a, b, return_token_type_ids=True), stored(built)
    assert [text for text, _ in found] == [each + end for each in wanted.input_ids]
    how = tfrecord_io.info(built.folder).manifest.tokenizers["text"].joined
    for (text, start), types in zip(found, wanted.token_type_ids, strict=True):
        first = [how.first_type] * (start - len(how.before) - len(how.between))
        second = [how.second_type] * (len(text) - start - len(how.after))
        assert [*how.before, *first, *how.between, *second, *how.after][: len(types)] == types
    cut = tokenizer(a, b, truncation=True, max_length=21 - len(end)).input_ids
    transform = tfrecord_io.load_transform(built.folder, max_length=21, pad_to=None)
    assert transform({"a": a, "b": b})["text"].to_list() == [each + end for each in cut]
