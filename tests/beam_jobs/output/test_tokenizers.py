import json
import os
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from beam_jobs.options import settings
from beam_jobs.options.resolve import resolve
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.tokenizers import with_saved_tokenizers
from readers.errors import UsageError
from tests.tokenizer_files import TOKENS, ids, padding, word_piece
from tfrecord_io.tokenizing import TextEncoder

UNNAMED = [*TOKENS[:3], "<extra>", *TOKENS[4:]]


def save(shop, name, **flags):
    flags |= {"input": "-", "output": shop.folder, "tokenize": {"t": name}}
    given, _ = settings.check(flags)
    folder = BuildFolder.new(str(shop.folder), None, runs_here=True)
    return with_saved_tokenizers(resolve(given), folder).tokenizers["t"].saved


@pytest.fixture
def hub(shop):
    """A hub with one model that has no config, and one whose config can't be fetched.

    It logs who asks for what. Workers don't have it.
    """
    asked, path = [], shop.file(word_piece(), "cache/blob")

    def download(model, file, revision):
        asked.append((model, file, revision))
        if (model, file) == ("org/model", "tokenizer_config.json"):
            raise EntryNotFoundError("404")
        if model not in ("org/model", "org/flaky") or file != "tokenizer.json":
            raise LocalEntryNotFoundError("no connection")
        return path

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub, "hf_hub_download", download)
        yield asked


def test_the_launcher_fetches_a_tokenizer_once_and_an_overwrite_clears_it(shop, hub):
    flags = {"tokenize": ["a=hub:org/model@v2", "b=hub:org/model@v2"], "chunk_size": 20}
    built = shop.build_whole("a,b\n" + "cat,cats\n" * 9, **flags)
    assert built.rows() == [{"a": ids("cat"), "b": ids("cat ##s")}] * 9
    assert hub == [
        ("org/model", name, "v2") for name in ("tokenizer.json", "tokenizer_config.json")
    ]
    shop.build("a\n1\n", output=built.folder, overwrite=True)
    assert len(os.listdir(built.folder)) == 2


@pytest.mark.parametrize(
    ("definition", "config", "pad_id"),
    [
        (word_piece(), None, 3),
        (word_piece(padding=padding("[SEP]", 2)), {"pad_token": "[CLS]"}, 2),
        (word_piece(padding=padding("[PAD]", 0)), None, 3),
        (word_piece(), {"pad_token": "[SEP]"}, 2),
        (word_piece(UNNAMED), {"pad_token": {"content": "<extra>"}}, 3),
        (word_piece(UNNAMED), {"pad_token": None}, None),
    ],
    ids=["spelled", "saved", "saved by default", "named", "named as an object", "none"],
)
def test_the_pad_id_is_found_wherever_a_model_has_it(shop, definition, config, pad_id):
    if config:
        shop.file(json.dumps(config), "tokenizer_config.json")
    saved = save(shop, shop.file("\ufeff" + definition, "tokenizer.json"))
    assert (saved.pad_id, saved.size) == (pad_id, len(TOKENS))
    assert json.loads(Path(shop.folder, saved.path).read_text())["padding"] is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.json", r"t=absent\.json: there is no such file.\n.*hub:NAME"),
        ("hub:org/other", r"t=hub:org/other: .*no connection\nCheck the name.*HF_TOKEN"),
        ("hub:org/flaky", r"its tokenizer_config\.json can't be fetched.*no connection"),
        ("bert-base-uncased", "whitespace, chars, the path of a tokenizer.json, or hub:NAME"),
        ("https://user:secret@host/t.json", "can't hold credentials"),
    ],
)
def test_a_tokenizer_that_cant_be_found_gets_the_remedy(shop, hub, name, message):
    with pytest.raises(UsageError, match=message):
        save(shop, name)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"a": 0}', '{"model": 7}', word_piece(model={"type": "New"})]
)
def test_another_kind_of_file_is_refused(shop, content):
    with pytest.raises(UsageError, match=r"not a tokenizer\.json.*\n.*save_pretrained"):
        save(shop, shop.file(content, "vocab.json"))


def encoded(shop, saved, *texts):
    return TextEncoder(Path(shop.folder, saved.path).read_text()).tokenizer.encode_batch(texts)


def test_the_end_token_is_the_one_that_the_config_names(shop):
    start = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}
    a, b = ({"Sequence": {"id": name, "type_id": n}} for n, name in enumerate("AB"))
    special = {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}}
    template = {"single": [start, a], "pair": [start, a, start, b], "special_tokens": special}
    definition = word_piece(post_processor={"type": "TemplateProcessing"} | template)
    file = shop.file(definition, "tokenizer.json")
    with pytest.raises(UsageError, match=r"has none.*eos_token in a tokenizer_config\.json"):
        save(shop, file, bos_eos=True)
    shop.file('{"eos_token": "[SEP]"}', "tokenizer_config.json")
    one, two = encoded(shop, save(shop, file, bos_eos=True), "a", ("a", "cat"))
    assert (one.ids, two.ids, two.type_ids) == ([1, 4, 2], [1, 4, 1, 5, 2], [0, 0, 0, 1, 1])


def test_a_t5_tokenizer_drops_trailing_blanks_as_transformers_does(shop):
    from transformers import AutoTokenizer

    pieces = [[piece, -1.0] for piece in ("<pad>", "</s>", "<unk>", "▁", "▁a")]
    marking = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    parts = {"model": {"type": "Unigram", "unk_id": 2, "vocab": pieces}, "pre_tokenizer": marking}
    file = shop.file(word_piece(**parts, normalizer=None, added_tokens=[]), "t5/tokenizer.json")
    shop.file('{"tokenizer_class": "T5Tokenizer", "extra_ids": 0}', "t5/tokenizer_config.json")
    wanted = AutoTokenizer.from_pretrained(shop.folder / "t5")("a  a ", add_special_tokens=False)
    assert encoded(shop, save(shop, file), "a  a ")[0].ids[1:-1] == wanted.input_ids == [4, 4]


def test_a_language_token_must_be_saved_in_the_file(shop):
    from transformers import AutoTokenizer

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "▁", "a", "eng_Latn", "deu_Latn"]
    model = {"type": "BPE", "vocab": {token: n for n, token in enumerate(tokens)}, "merges": []}
    file = shop.file(word_piece(tokens, model=model), "nllb/tokenizer.json")
    shop.file('{"tokenizer_class": "NllbTokenizer"}', "nllb/tokenizer_config.json")
    with pytest.raises(UsageError, match=r"src_lang=LANGUAGE\)\.save_pretrained"):
        save(shop, file)
    german = AutoTokenizer.from_pretrained(shop.folder / "nllb", src_lang="deu_Latn")
    german.save_pretrained(shop.folder / "german")
    (found,) = encoded(shop, save(shop, f"{shop.folder}/german/tokenizer.json"), "a")
    assert found.ids == german("a").input_ids == [7, 4, 5, 2]
