"""`for_transformers`: what Hugging Face's models take. docs/transformers.md is the manual."""

from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np

from tfrecord_io.codec.offsets import bounds_of, ranges
from tfrecord_io.dataset_files import check_files, join, read_tokenizer
from tfrecord_io.errors import needing_libraries
from tfrecord_io.indexed.elements import ElementMaker, by_example
from tfrecord_io.indexed.order.sampler import Picks
from tfrecord_io.indexed.padding import IdSequences
from tfrecord_io.indexed.shards.cache import Location
from tfrecord_io.indexed.shards.reader import Reader
from tfrecord_io.loading.checks import as_list, invalid
from tfrecord_io.loading.options import IGNORED, Contents, Padding
from tfrecord_io.loading.padding import Truncation, padded_width, step_mask
from tfrecord_io.loading.selection import Selection
from tfrecord_io.manifest import JoinedTexts, Manifest
from tfrecord_io.schema import METADATA_ROLES, Feature

#: What `labels` holds: a class or floats for each example; a class for each token; the ids of
#: another sequence; the input's own ids; the stored feature `labels`; or there is none.
Task = Literal["class", "floats", "tags", "pair", "text", "given", "unlabelled"]

_CANT_BE_PACKED = {
    "class": "A classifier gives one prediction for each row.",
    "floats": "A classifier gives one prediction for each row.",
    "tags": "A tagger can't be told where each example of a row ends.",
    "pair": "An encoder and decoder can't be told where each example of a row ends.",
}
#: Stored beside `input_ids`, these go to the model as they are.
_PASSED_ON = ("attention_mask", "token_type_ids")


@dataclass(frozen=True)
class Text:
    """A feature of ids, with the special tokens around each text, and the id to pad it with."""

    feature: str
    before: int = 0
    after: int = 0
    pad_id: int = 0
    joined: JoinedTexts | None = None


@dataclass(frozen=True)
class ModelContents(Contents):
    """The stored features that a model's inputs are made from, and the part that each plays."""

    task: Task = "unlabelled"
    inputs: Text = Text("")
    labels: Text = Text("")  # as `inputs`, so that both are truncated alike, except in a pair
    y: str | None = None  # the stored feature that `labels` is made from
    weight: str | None = None  # and that of `sample_weight`


class ModelInputs(dict[str, Any]):
    """The keyword arguments of a model."""

    def to(self, *arguments: Any, **options: Any) -> "ModelInputs":
        """Returns a copy in which each tensor is `tensor.to(*arguments, **options)`."""
        tensors = {key: value for key, value in self.items() if hasattr(value, "to")}
        return ModelInputs(self | {k: v.to(*arguments, **options) for k, v in tensors.items()})


def stored_labels(manifest: Manifest) -> str | None:
    """Returns the name of the feature that `labels` is made from, if the dataset has one."""
    if {"input_ids", "labels"} <= manifest.features.keys():
        return "labels"
    targets = [name for name, feature in manifest.features.items() if feature.role == "target"]
    return next(iter(targets), manifest.label.feature if manifest.label else None)


def model_contents(
    location: Location, contents: Contents, max_length: int | None, has_filler: bool = False
) -> ModelContents:
    """Chooses a model's inputs and labels. Raises ValueError if the dataset can't give them."""
    if isinstance(contents, ModelContents):
        raise ValueError("for_transformers() has been applied already. Call it once.")
    manifest = location.manifest
    y = stored_labels(manifest)
    x = _input_of(manifest, contents, y)
    y = y if contents.supervised else None
    task = _task_of(manifest, x, y) if contents.supervised else "unlabelled"
    _check(contents, task, has_filler)
    weight = manifest.weight if manifest.weight in as_list(contents.features or []) else None
    if manifest.weight and not weight and task != "unlabelled":
        names = [name for name in (x, y, manifest.weight) if name]
        raise ValueError(
            f'These examples are weighted by "{manifest.weight}", but the loss of a transformers '
            f'model takes no weights. Give features={names} to get them as "sample_weight", and '
            "apply them in a loss of your own. Or build the dataset without --weight."
        )
    inputs = _text(location, x)
    labels = _text(location, str(y)) if task == "pair" else inputs
    passed_on = [name for name in _PASSED_ON if x == "input_ids" and name in manifest.features]
    start = inputs.joined and inputs.joined.second_start
    given = {field.name: getattr(contents, field.name) for field in fields(Contents)}
    given |= {"features": [*filter(None, (x, y, start, weight, *passed_on))], "supervised": False}
    given["max_length"] = contents.max_length if max_length is None else max_length
    return ModelContents(**given, task=task, inputs=inputs, labels=labels, y=y, weight=weight)


def _input_of(manifest: Manifest, contents: Contents, y: str | None) -> str:
    """Returns the name of the feature that becomes `input_ids`."""
    offered = manifest.features if contents.features is None else as_list(contents.features)
    found = [
        name
        for name, feature in manifest.features.items()
        if name in offered and name != y and _is_ids(feature)
        if feature.role not in ("label", *METADATA_ROLES)
    ]
    found = (
        [name for name in found if name == "input_ids"]
        or [name for name in found if manifest.features[name].role == "source"]
        or [name for name in found if name in manifest.vocabularies]
        or found
    )
    if not found:
        raise ValueError(
            f"for_transformers() needs token ids, but none of {list(offered)} holds token ids. "
            "Build the dataset with --tokenize COLUMN=hub:MODEL."
        )
    if len(found) > 1:
        raise ValueError(
            f"for_transformers() needs one feature of token ids, but there are {found}. Choose one "
            "with `features`, or join two texts in the build with --tokenize A+B=hub:MODEL."
        )
    return found[0]


def _is_ids(feature: Feature) -> bool:
    return feature.dtype == "int64" and len(feature.shape) == 1


def _task_of(manifest: Manifest, x: str, y: str | None) -> Task:
    if y is None:
        # Files to be scored are built with the flags of a dataset that has labels, and lack them.
        flags = {"label", "step_labels", "target", "target_input", "pair_array"}
        return "unlabelled" if any(map(manifest.options.get, flags)) else "text"
    feature, label = manifest.features[y], manifest.label
    if label and y == label.feature:
        return "floats" if feature.is_sequence else "class"
    if label and y == label.steps:
        return "tags"
    if (x, y) == ("input_ids", "labels") and feature.dtype == "int64" and len(feature.shape) < 2:
        return "given" if feature.shape else "class"
    if _is_ids(feature) and (feature.is_sequence or y in manifest.vocabularies):
        return "pair"
    if feature.dtype == "string" or feature.is_sequence:
        raise ValueError(
            f'for_transformers() can\'t make labels from "{y}", which is {feature.dtype} of shape '
            f"{list(feature.shape)}. Build with --tokenize for a text, or --label for a class."
        )
    return "floats"


def _check(contents: Contents, task: Task, has_filler: bool) -> None:
    for option in ("teacher_forcing", "sample_weight", "one_hot", "decode"):
        if value := getattr(contents, option):
            advice = "for_transformers() gives the labels as the model takes them. Leave it out."
            raise invalid(option, value, advice)
    if contents.pad_to is None:
        raise invalid("pad_to", None, "A model takes padded tensors. Leave it out.")
    if contents.pack and task in _CANT_BE_PACKED:
        raise invalid("pack", contents.pack, f"{_CANT_BE_PACKED[task]} Use max_tokens instead.")
    if contents.padding == "pre" and task != "unlabelled":
        advice = "It moves the tokens' positions. Leave it out, or generate with supervised=False."
        raise invalid("padding", "pre", advice)
    if has_filler and task in ("floats", "unlabelled"):
        advice = "These batches have no label that could mark a row as filler. Leave it out."
        raise invalid("pad_last_batch", True, advice)


def _text(location: Location, name: str) -> Text:
    """Returns the `Text` for a feature of ids, using its saved tokenizer if it has one."""
    if (saved := location.manifest.tokenizers.get(name)) is None:
        return Text(name)
    check_files(location.folder, location.manifest, saved.path)
    with needing_libraries("for_transformers"):
        encoder = read_tokenizer(join(location.folder, saved.path), client=True)
    if (pad_id := saved.pad_id) is None:
        # Users of GPT-2 pad with its only special token, and its classifier looks for that.
        pad_id = special[0] if len(special := encoder.special_ids) == 1 else 0
    if location.manifest.options.get("window"):  # a window begins and ends anywhere in a text
        return Text(name, pad_id=pad_id)
    before, after = map(len, encoder.single.ids)
    return Text(name, before, after, pad_id, saved.joined)


class ModelInputMaker(ElementMaker):
    """Makes a model's inputs, from a selection of ModelContents. Threads may share one."""

    def __init__(self, reader: Reader, selection: Selection) -> None:
        super().__init__(reader, selection)
        self._contents = contents = cast(ModelContents, selection.contents)
        pad_value = contents.value_for("pad_value", contents.inputs.feature)
        pad_id = contents.inputs.pad_id if pad_value in (None, IGNORED) else pad_value
        self._fillers = {"input_ids": pad_id, "labels": IGNORED}
        texts = (contents.inputs, contents.labels)
        self._truncations = {text: self._truncation_of(text) for text in texts}

    def make(self, picks: Picks) -> list[Any]:
        with needing_libraries("for_transformers"):
            import torch

        columns, made = self._model_columns(picks.numbers), []
        for first, stop in pairwise(picks.batches):
            rows = (
                np.arange(first, stop + 1) if picks.rows is None else picks.rows[first : stop + 1]
            )
            batch = self._batch(columns, rows)
            if not (real := picks.real[first:stop]).all():
                batch["labels"][~real] = IGNORED
                if self._contents.weight:
                    batch["sample_weight"][~real] = 0
            inputs = ModelInputs({key: torch.from_numpy(each) for key, each in batch.items()})
            if self._contents.pack:  # a model with a cache doesn't look for the examples' bounds
                inputs["use_cache"] = False
            made.append(inputs)
        return made

    def examples(self, numbers: np.ndarray, together: bool) -> list[dict[str, Any]]:
        """Returns a dict for each example. Pads them if `together`, as Trainer pads no labels."""
        columns = self._model_columns(numbers)
        if together:
            return by_example(self._batch(columns, np.arange(len(numbers) + 1)))
        for key, column in columns.items():
            if isinstance(column, IdSequences):
                columns[key] = np.split(column.values, np.cumsum(column.lengths)[:-1])
        return by_example(columns)

    def _model_columns(self, numbers: np.ndarray) -> dict[str, Any]:
        """Returns a column for each of the model's keys, truncated and not yet padded."""
        contents, stored = self._contents, self.columns(numbers)
        task, joined = contents.task, contents.inputs.joined
        whole = IdSequences.of(stored[contents.inputs.feature])
        ids = self._truncated(whole, contents.inputs)
        made = {"attention_mask": np.ones_like(ids.values)}
        for name in _PASSED_ON:
            if name in stored:
                made[name] = self._truncated(IdSequences.of(stored[name]), contents.inputs).values
        positions = ranges(0, ids.lengths)
        if joined:
            from_second = positions - np.repeat(stored[joined.second_start], ids.lengths)
            # A language model would add the embedding of a type id to each token's own.
            if task != "text" and joined.between and joined.first_type != joined.second_type:
                made["token_type_ids"] = _type_ids(joined, positions, from_second, ids.lengths)
        columns: dict[str, Any] = {"input_ids": ids}
        columns |= {key: replace(ids, values=values) for key, values in made.items()}
        labels: Any = stored[contents.y] if contents.y else ids
        if task == "text":
            values = np.where(from_second < 0, IGNORED, ids.values) if joined else ids.values.copy()
            columns["labels"] = replace(ids, values=values)
        elif task in ("tags", "pair", "given"):
            columns["labels"] = self._truncated(labels := IdSequences.of(labels), contents.labels)
        elif task != "unlabelled":
            columns["labels"] = labels.astype(np.int64 if task == "class" else np.float32)
        if contents.weight:
            columns["sample_weight"] = weights = stored[contents.weight].astype(np.float32)
            if contents.pack:
                columns["sample_weight"] = replace(ids, values=np.repeat(weights, ids.lengths))
        if contents.pack:
            # Without a mask, the model takes each position of 0 for the start of an example.
            if not columns.pop("attention_mask").values.all():
                advice = "The stored examples are padded. Tokenise them with no padding."
                raise invalid("pack", contents.pack, advice)
            if task == "given" and (labels.lengths != whole.lengths).any():
                advice = f"`labels` and `input_ids` differ in length. {_CANT_BE_PACKED['pair']}"
                raise invalid("pack", contents.pack, f"{advice} Use max_tokens instead.")
            columns["position_ids"] = replace(ids, values=positions)
            if "labels" in columns:  # or the example before it would have to predict it
                columns["labels"].values[positions == 0] = IGNORED
        return columns

    def _options_of(self, text: Text) -> Padding:
        is_sequence = text.feature in self._selection.padded
        return (self._selection if is_sequence else self._contents).padding_of(text.feature)

    def _truncation_of(self, text: Text) -> Truncation | None:
        options = self._options_of(text)
        if options.max_length is None:
            return None
        after = max(text.after, options.keep_last)
        return Truncation(int(options.max_length), options.truncating, text.before, 0, after)

    def _truncated(self, ids: IdSequences, text: Text) -> IdSequences:
        """Truncates a single text. `columns` has already truncated joined texts."""
        truncation = self._truncations[text]
        if truncation is None or ids.lengths.max(initial=0) <= truncation.limit:
            return ids
        is_kept, lengths, _ = truncation.apply(ids.lengths, ids.lengths - truncation.after)
        return IdSequences(ids.values[is_kept], lengths)

    def _batch(self, columns: dict[str, Any], rows: np.ndarray) -> dict[str, np.ndarray]:
        """Pads the columns. Row r of the batch has the examples `rows[r] : rows[r + 1]`."""
        contents, batch = self._contents, {}
        for key, column in columns.items():
            if isinstance(column, np.ndarray):
                batch[key] = column[rows[0] : rows[-1]].copy()
                continue
            bounds = bounds_of(column.lengths)[rows]
            counts = np.diff(bounds)
            options = self._options_of(contents.labels if key == "labels" else contents.inputs)
            if contents.pack:
                width = contents.row_length(contents.inputs.feature)
            else:
                width = padded_width(counts.max(initial=1), options)
            is_real = step_mask(counts, width, options.padding)
            batch[key] = np.full(is_real.shape, self._fillers.get(key, 0), column.values.dtype)
            batch[key][is_real] = column.values[bounds[0] : bounds[-1]]
        return batch


def _type_ids(
    joined: JoinedTexts, positions: np.ndarray, from_second: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Returns each token's type id. `from_second` is its position from the second text's start."""
    types = np.where(from_second < 0, joined.first_type, joined.second_type)
    for special, places in (
        (joined.before, positions),
        (joined.between, from_second + len(joined.between)),
        (joined.after, positions - np.repeat(lengths, lengths) + len(joined.after)),
    ):
        for place, type_id in enumerate(special):
            types[places == place] = type_id
    return types
