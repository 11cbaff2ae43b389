"""Fetches each pretrained tokenizer once, on the launcher, and saves it in the build's folder.

The workers of every runner read it from there, and it stays as a part of the dataset.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from beam_jobs.options.basis import Basis
from beam_jobs.options.spec import HUB, Spec, TokenizerSource
from beam_jobs.output.folder import TOKENIZERS_NAME, BuildFolder
from readers.errors import UsageError
from readers.faults import shell_flag
from tfrecord_io import storage
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.tokenizing import TextEncoder

_DEFINITION, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_PAD_TOKEN = re.compile(r"[<\[|]+pad(ding)?[>\]|]+", re.IGNORECASE)


def with_saved_tokenizers(spec: Spec, folder: BuildFolder) -> Spec:
    """The options, with where each tokenizer now is. Raises UsageError if one can't be had."""
    saved: dict[str, TokenizerSource] = {}
    if spec.basis:
        saved = _of_basis(spec, spec.basis, folder)
    for column, source in spec.tokenizers.items():
        if source.name not in saved:
            flag = shell_flag("--tokenize", f"{column}={source.name}")
            saved[source.name] = _save(flag, source, folder, len(saved))
    return replace(spec, tokenizers={c: saved[each.name] for c, each in spec.tokenizers.items()})


def _of_basis(spec: Spec, basis: Basis, folder: BuildFolder) -> dict[str, TokenizerSource]:
    """The dataset's own copies, by their names. A new dataset gets copies of those."""
    entries = {os.path.basename(each.path): each for each in basis.manifest.tokenizers.values()}
    found = {}
    for number, name in enumerate(dict.fromkeys(each.name for each in spec.tokenizers.values())):
        path, vocabulary = _paths(number)
        # It lacks one only if it lacks that feature, which is then not made here either.
        had = entries.get(os.path.basename(path), SavedTokenizer("", "", 0))
        entry = SavedTokenizer(
            folder.relative(path), folder.relative(vocabulary), had.size, had.pad_id
        )
        for old, new in zip((had.path, had.vocabulary), (path, vocabulary), strict=True):
            if old and not basis.is_extended:
                storage.write_bytes(folder.path(new), storage.read_bytes(f"{basis.folder}/{old}"))
        found[name] = TokenizerSource(name, f"{basis.folder}/{had.path}", entry)
    return found


def _paths(number: int) -> list[str]:
    return [f"{TOKENIZERS_NAME}/{kind}-{number}.json" for kind in ("tokenizer", "vocabulary")]


def _save(flag: str, source: TokenizerSource, folder: BuildFolder, number: int) -> TokenizerSource:
    fetch = _from_hub if source.name.startswith(HUB) else _from_file
    content, config = fetch(flag, source.name)
    try:
        given = json.loads(content)
        definition = json.dumps(_whole_texts(given), ensure_ascii=False)
        tokenizer = TextEncoder(definition).tokenizer
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{flag}: this is not a tokenizer.json that the tokenizers library can read: {error}\n"
            f"Give the {_DEFINITION} that `save_pretrained` or `Tokenizer.save` writes."
        ) from None
    ids = tokenizer.get_vocab()
    tokens = [tokenizer.id_to_token(n) or "" for n in range(max(ids.values(), default=0) + 1)]
    path, vocabulary = _paths(number)
    storage.write_bytes(folder.path(path), definition.encode())
    storage.write_bytes(folder.path(vocabulary), json.dumps(tokens, indent=0).encode())
    pad_id = _pad_id(given, config, ids)
    entry = SavedTokenizer(folder.relative(path), folder.relative(vocabulary), len(tokens), pad_id)
    return replace(source, path=folder.path(path), saved=entry)


def _whole_texts(given: dict[str, Any]) -> dict[str, Any]:
    """Without the saved settings that cut or pad a text's ids, or choose them at random."""
    model = given["model"] | ({"dropout": None} if "dropout" in given["model"] else {})
    return given | {"truncation": None, "padding": None, "model": model}


def _pad_id(given: dict[str, Any], config: bytes | None, ids: dict[str, int]) -> int | None:
    """The id that the tokenizer pads with, or that its files name or spell as padding."""
    padding, roles = (given.get(key) or {} for key in ("padding", "role_to_token"))
    named: list[Any] = [roles.get("pad_token")]
    # Padding that was switched on with the library's defaults has id 0, whatever token that is.
    if padding.get("pad_id") or ids.get(padding.get("pad_token", "")) == 0:
        return padding["pad_id"]
    with suppress(ValueError, KeyError, TypeError):
        token = json.loads(config or "{}")["pad_token"]
        named.append(token["content"] if isinstance(token, dict) else token)
    named += sorted(filter(_PAD_TOKEN.fullmatch, ids), key=ids.__getitem__)
    return next((ids[token] for token in named if token in ids), padding.get("pad_id"))


def _from_file(flag: str, path: str) -> tuple[bytes, bytes | None]:
    """The definition, and the config that `save_pretrained` puts beside it."""
    path = os.path.expanduser(path)
    if not storage.status(path):
        raise UsageError(
            f"{flag}: there is no such file.\nGive the path of a {_DEFINITION}, or {HUB}NAME for "
            "a model on the Hugging Face Hub."
        )
    config = path.removesuffix(_DEFINITION) + _CONFIG
    has_config = path.endswith(_DEFINITION) and storage.status(config)
    return storage.read_bytes(path), storage.read_bytes(config) if has_config else None


def _from_hub(flag: str, name: str) -> tuple[bytes, bytes | None]:
    from huggingface_hub import errors, hf_hub_download  # slow to import

    model, _, revision = name.removeprefix(HUB).partition("@")

    def download(file: str) -> bytes:
        return storage.read_bytes(hf_hub_download(model, file, revision=revision or None))

    try:
        definition, config = download(_DEFINITION), None
        with suppress(errors.EntryNotFoundError):
            config = download(_CONFIG)
    except Exception as error:  # the client's own, or those of whichever HTTP library it uses
        reason = " ".join(str(error).split()) or type(error).__name__
        raise UsageError(
            f"{flag}: its {_DEFINITION} can't be fetched from the Hugging Face Hub: {reason}\n"
            f"Check the name, as in {HUB}google-t5/t5-small. For a private or gated model, set "
            f"HF_TOKEN. Without a network, give the path of a {_DEFINITION}."
        ) from None
    return definition, config
