"""The transform's folder in the dataset, and what the manifest says of it.

transform_fn/           the SavedModel
transformed_metadata/   the rest of what `tft.TFTransformOutput` reads
signature.json          the raw features, their cleaning and operations, and what needs them
statistics.json         the operations' statistics, such as means, by feature and channel
vocabulary-N.json       tokens or categories, by id; numbered, since a name may not suit a path
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from beam_jobs.options.spec import RESERVED_TOKENS, Spec
from beam_jobs.transform.fitted import FittedTransform
from beam_jobs.transform.operations.base import named_channels
from beam_jobs.transform.plan import FeatureTransform, TransformPlan
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.cells.numbers import MISSING_WORDS
from tfrecord_io.cells.objects import Notation, cell_text
from tfrecord_io.schema import Feature

#: A comma is a decimal mark, unless three digits follow it.
_NUMERAL = re.compile(rb"[-+]?(\d{1,30}(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][-+]?\d{1,2})?")


def plain_files(
    fitted: FittedTransform, vocabularies: Mapping[str, list[bytes]], signature: dict[str, Any]
) -> dict[str, bytes]:
    """Returns every file but the SavedModel and its metadata, by name."""
    statistics = {n: found for n in fitted.transforms if (found := fitted.statistics_of(n))}
    files = {"signature.json": _json(signature), "statistics.json": _json(statistics)}
    for name, file in vocabulary_names(fitted.transforms).items():
        files[file] = vocabulary_file([*RESERVED_TOKENS, *vocabularies[name]])
    return files


def restored(plan: TransformPlan, folder: str, scratch: Scratch) -> FittedTransform:
    """Reads what was fitted for a published dataset, from its transform's folder.

    `plan` is that dataset's own flags, bound to its features. Only JSON is read.
    """
    statistics = json.loads(storage.read_bytes(f"{folder}/statistics.json"))
    for found in statistics.values():
        if "variance" in found and "deviation" not in found:  # as in older datasets
            found["deviation"] = list(map(math.sqrt, found["variance"]))
    vocabularies = {}
    for name, file in vocabulary_names(plan.transforms).items():
        texts = json.loads(storage.read_bytes(f"{folder}/{file}"))[len(RESERVED_TOKENS) :]
        tokens = [text.encode(errors="surrogateescape") for text in texts]
        vocabularies[name] = pa.array(tokens, pa.large_binary())
    return FittedTransform.of(plan, statistics, vocabularies, scratch)


def vocabulary_names(transforms: Mapping[str, FeatureTransform]) -> dict[str, str]:
    return {n: vocabulary_name(each.number) for n, each in transforms.items() if each.vocabulary}


def vocabulary_name(number: int) -> str:
    return f"vocabulary-{number}.json"


def vocabulary_file(tokens: Iterable[bytes]) -> bytes:
    return json.dumps(list(map(_text, tokens)), indent=0).encode()


def signature(
    raw: Mapping[str, Feature],
    needs: Mapping[str, list[str]],
    plan: TransformPlan,
    fitted: FittedTransform,
    vocabularies: Mapping[str, list[bytes]],
    spec: Spec,
) -> dict[str, Any]:
    """Returns signature.json's content: what `load_transform` needs besides the graph."""
    cleaning = {n: each | {"form": fitted.forms.get(n, "")} for n, each in plan.cleaning.items()}
    units = plan.units
    # Quotes protected these blanks, and a value that is served doesn't say whether it had any.
    for name in filter(lambda name: cleaning[name]["trims"], fitted.spaced):
        if name in vocabularies and name not in units:
            kept = (token for token in vocabularies[name] if token != token.strip(b" \t"))
            cleaning[name]["untrimmed"] = list(map(_text, kept))
        else:
            cleaning[name]["trims"] = False
    for name in vocabularies.keys() - units.keys():
        if numerals := _numerals(vocabularies[name]):
            cleaning[name]["numerals"] = numerals
    for each in cleaning.values():
        each["na_values"] = spec.reading.dialect.missing_cells if each.pop("has_na_values") else ()
    shared = {
        "missing_words": sorted({word.lower() for word in MISSING_WORDS}),
        "padding": spec.padding if "trim_padding" in spec.settings else None,
    }
    return {
        "inputs": {name: asdict(feature) for name, feature in raw.items()},
        "columns": plan.columns,
        "operations": {
            name: {step.key: named_channels(step).tolist() for step in each.operations}
            for name, each in fitted.transforms.items()
        },
        "needs": {
            output: [part for name in names for part in plan.stacks.get(name, [name])]
            for output, names in needs.items()
        },
        "cleaning": {"all": shared, "inputs": cleaning},
    }


def _numerals(tokens: Iterable[bytes]) -> dict[str, list[str]]:
    """Maps each number to its tokens, if any is not the plain spelling. See `Cleaning`."""
    found = defaultdict(list)
    for token in filter(_NUMERAL.fullmatch, tokens):
        number = int(token) if token.lstrip(b"+-").isdigit() else float(token.replace(b",", b"."))
        found[cell_text(number, Notation()).decode()].append(token.decode())
    return {plain: own for plain, own in found.items() if own != [plain]}


def _text(token: bytes) -> str:
    return token.decode(errors="surrogateescape")


def _json(content: object) -> bytes:
    return json.dumps(content, indent=1).encode()
