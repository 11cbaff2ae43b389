"""The tests of the manual's pages. tests/manual.py says how a page is run."""

import pytest

from tests.building import Workshop
from tests.tokenizer_files import word_piece


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A workshop that builds eagerly, in the current folder."""
    monkeypatch.chdir(tmp_path)
    return Workshop(tmp_path)


@pytest.fixture
def hub(shop):
    """Lets one small tokenizer stand in for each of the Hugging Face hub's."""
    tokenizer = shop.file(word_piece(), "cache/blob")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: tokenizer)
        yield
