"""Fetches each pretrained tokenizer once, on the launcher, and saves it in the build's folder.

Workers read the tokenizer from there, and it remains part of the dataset.
"""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from beam_jobs.options.spec import HUB, Spec, TokenizerSource
from beam_jobs.output.folder import BuildFolder, tokenizer_paths
from readers.errors import UsageError
from readers.faults import shell_flag
from tfrecord_io import storage
from tfrecord_io.manifest import SavedTokenizer
from tfrecord_io.tokenizing import TextEncoder, TokenTemplate

Json = dict[str, Any]

_DEFINITION, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_PAD_TOKEN = re.compile(r"[<\[|]+pad(ding)?[>\]|]+", re.IGNORECASE)
_END_TOKEN = re.compile(r"</s>|[<\[|]+(eos|end_?of_?text)[>\]|]+", re.IGNORECASE)
#: Classes of transformers that cut a text at its blanks, whatever their tokenizer.json says.
_CUTS_AT_BLANKS = re.compile(r"(T5|XLMRoberta|Camembert)Tokenizer(Fast)?")
#: Classes that put a language's token into their template when they are loaded.
_SETS_LANGUAGE = re.compile(r"(Nllb|MBart|MBart50|SeamlessM4T)Tokenizer(Fast)?")


def with_saved_tokenizers(spec: Spec, folder: BuildFolder) -> Spec:
    """Saves each tokenizer and returns the spec with its path. Raises UsageError on failure."""
    saved: dict[str, TokenizerSource] = {}
    for column, source in spec.tokenizers.items():
        if source.name not in saved:
            flag = shell_flag("--tokenize", f"{column}={source.name}")
            saved[source.name] = _save(flag, source, folder, len(saved))
    return replace(spec, tokenizers={c: saved[each.name] for c, each in spec.tokenizers.items()})


def _save(flag: str, source: TokenizerSource, folder: BuildFolder, number: int) -> TokenizerSource:
    fetch = _from_hub if source.name.startswith(HUB) else _from_file
    content, config_file = fetch(flag, source.name)
    try:
        config = dict(json.loads(config_file or "{}"))
    except (ValueError, TypeError) as error:
        raise UsageError(f"{flag}: its {_CONFIG} can't be read: {error}. Save it again.") from None
    try:
        given = json.loads(content)
        definition = _as_auto_tokenizer(_whole_texts(given), config)
        encoder = TextEncoder(json.dumps(definition))
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{flag}: this is not a tokenizer.json that the tokenizers library can read: {error}\n"
            f"Give the {_DEFINITION} that `save_pretrained` or `Tokenizer.save` writes."
        ) from None
    ids = encoder.tokenizer.get_vocab()
    size = max(ids.values(), default=0) + 1
    tokens = [encoder.tokenizer.id_to_token(n) or "" for n in range(size)]
    if _SETS_LANGUAGE.fullmatch(str(config.get("tokenizer_class"))):
        special = [tokens[n] for place in encoder.single.ids for n in place]
        _check_language(flag, source.name, config, special)
    if source.adds_end and not encoder.single.ids[-1]:
        if (end := _id_of("eos_token", _END_TOKEN, given, config, ids)) is None:
            raise UsageError(
                f"{flag}: --bos-eos needs an end token, but this tokenizer has none. Name one as "
                f"eos_token in a {_CONFIG} beside the {_DEFINITION}, or leave --bos-eos out."
            )
        definition["post_processor"] = _ending_with(end, [encoder.single, encoder.pair], tokens)
    path, vocabulary = tokenizer_paths(number)
    storage.write_bytes(folder.path(path), json.dumps(definition, ensure_ascii=False).encode())
    storage.write_bytes(folder.path(vocabulary), json.dumps(tokens, indent=0).encode())
    paths = folder.relative(path), folder.relative(vocabulary)
    entry = SavedTokenizer(*paths, size, _pad_id(given, config, ids), space_first=True)
    return replace(source, path=folder.path(path), saved=entry)


def _whole_texts(given: Json) -> Json:
    """Removes the tokenizer's truncation, padding and dropout settings."""
    model = given["model"] | ({"dropout": None} if "dropout" in given["model"] else {})
    return given | {"truncation": None, "padding": None, "model": model}


def _as_auto_tokenizer(given: Json, config: Json) -> Json:
    """Replaces the normalizer and pre-tokenizer as transformers does for T5-like models."""
    if not _CUTS_AT_BLANKS.fullmatch(str(config.get("tokenizer_class"))):
        return given
    normalizer = given.get("normalizer") or {"normalizers": []}
    kept = (n for n in normalizer.get("normalizers", [normalizer]) if n["type"] == "Precompiled")
    marking = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "always"}
    cutting = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, marking]}
    return given | {"normalizer": next(kept, None), "pre_tokenizer": cutting}


def _check_language(flag: str, name: str, config: Json, special: Iterable[str]) -> None:
    """Raises UsageError unless the tokenizer is a file saved with its language token."""
    language = str(config.get("src_lang")).strip("_")
    if name.startswith(HUB) or language not in (token.strip("_") for token in special):
        raise UsageError(
            f"{flag}: this tokenizer adds its language token only when transformers loads it, so "
            "its file alone would give different ids.\nFor each language, run "
            "AutoTokenizer.from_pretrained(MODEL, src_lang=LANGUAGE).save_pretrained(FOLDER), and "
            f"give FOLDER/{_DEFINITION}."
        )


def _ending_with(end: int, templates: list[TokenTemplate], tokens: list[str]) -> Json:
    """Returns a post-processor that puts `end` after the templates for one text and for two."""
    found: Json = {"type": "TemplateProcessing", "single": [], "pair": [], "special_tokens": {}}
    for key, (ids, types, text_types) in zip(("single", "pair"), templates, strict=True):
        if not ids[-1]:
            ids, types = [*ids[:-1], [end]], [*types[:-1], text_types[-1:]]
        for place in range(len(ids)):
            if place:
                text = {"id": "AB"[place - 1], "type_id": text_types[place - 1]}
                found[key].append({"Sequence": text})
            for number, kind in zip(ids[place], types[place], strict=True):
                token = tokens[number]
                found[key].append({"SpecialToken": {"id": token, "type_id": kind}})
                found["special_tokens"][token] = {"id": token, "ids": [number], "tokens": [token]}
    return found


def _pad_id(given: Json, config: Json, ids: dict[str, int]) -> int | None:
    """Returns the tokenizer's padding id, from its settings or a token such as `<pad>`."""
    padding = given.get("padding") or {}
    # Padding that was switched on with the library's defaults has id 0, whatever token that is.
    if padding.get("pad_id") or ids.get(padding.get("pad_token", "")) == 0:
        return padding["pad_id"]
    named = _id_of("pad_token", _PAD_TOKEN, given, config, ids)
    return padding.get("pad_id") if named is None else named


def _id_of(
    role: str, spelling: re.Pattern[str], given: Json, config: Json, ids: dict[str, int]
) -> int | None:
    """Returns the id of the token configured for `role`, or else of one matching `spelling`."""
    named = [(given.get("role_to_token") or {}).get(role), config.get(role)]
    named = [token.get("content") if isinstance(token, dict) else token for token in named]
    named.extend(sorted((token for token in ids if spelling.fullmatch(token)), key=ids.__getitem__))
    return next((ids[token] for token in named if isinstance(token, str) and token in ids), None)


def _from_file(flag: str, path: str) -> tuple[bytes, bytes | None]:
    """Returns the definition, and the config that `save_pretrained` puts beside it."""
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
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache  # slow to import

    model, _, revision = name.removeprefix(HUB).partition("@")

    def download(file: str) -> bytes:
        return storage.read_bytes(hf_hub_download(model, file, revision=revision or None))

    file, config = _DEFINITION, None
    try:
        definition = download(file)
        file = _CONFIG
        try:
            config = download(file)
        except errors.LocalEntryNotFoundError:  # the hub failed, but the cache may know of none
            if try_to_load_from_cache(model, file, revision=revision or None) is None:
                raise
        except errors.EntryNotFoundError:
            pass  # the model has none
    except Exception as error:  # the client's own, or those of whichever HTTP library it uses
        reason = " ".join(str(error).split()) or type(error).__name__
        raise UsageError(
            f"{flag}: its {file} can't be fetched from the Hugging Face Hub: {reason}\n"
            f"Check the name, as in {HUB}google-t5/t5-small. For a private or gated model, set "
            f"HF_TOKEN. Without a network, give the path of a {_DEFINITION}."
        ) from None
    return definition, config
