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

UNNAMED = [*TOKENS[:3], "<extra>", *TOKENS[4:]]


def save(shop, name):
    given, _ = settings.check({"input": "-", "output": shop.folder, "tokenize": {"t": name}})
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
