"""The steps that make examples fit an earlier dataset, and reject those that can't."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.basis.dataset import SEQUENCES_NAME, EarlierDataset
from beam_jobs.dtypes import EXACT_IN
from beam_jobs.examples import keys, labels
from beam_jobs.examples.counters import SKIP_ADVICE, Counters
from beam_jobs.examples.metadata import all_classes
from beam_jobs.examples.schema import CLASSES, STEP_CLASSES, Schema, quoted
from beam_jobs.examples.step import Report, Step
from beam_jobs.messages import listed
from beam_jobs.options.roles import LABEL
from beam_jobs.steps.sequences.collect import sequence_keys
from readers import arrays
from readers.errors import BuildError
from readers.faults import quote_cell
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class MatchFeatures(Step):
    """Gives each feature the dataset's type and role. Rejects examples that lack an integer."""

    dataset: EarlierDataset

    def bind(self, schema: Schema) -> Schema:
        manifest, transform = self.dataset.manifest, schema.transform
        raw, stored, fields, results = transform.raw(schema.features), dict(schema.stored), {}, {}
        for name, had in self.dataset.raw.items():
            if not (name in raw and _becomes(raw[name], had)):
                raise BuildError(
                    f'"{name}" is {_described(had)} in {self.dataset.folder}, and the input gives '
                    f"{_described(raw[name]) if name in raw else 'no such feature'}."
                )
            stored[name] = each = replace(stored[name], role=had.role)
            result = transform.result(name) if name in transform.names else had
            if "preprocessing_fn" not in manifest.options:  # which may have changed it further
                result = replace(result, dtype=manifest.features.get(name, result).dtype)
            if name in transform.names:
                results[name] = replace(result, role=had.role)
            else:
                fields[each.column] = replace(schema.fields[each.column], dtype=result.dtype)
        schema = replace(schema, stored=stored, transform=transform.with_results(results))
        return schema.with_fields(fields)

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        for name, stored in schema.stored.items():
            is_plain = name not in schema.transform.names and stored.column != STEP_CLASSES
            is_integer = is_plain and schema.features[name].dtype == "int64"
            # A forecast past the end of a series has no target yet, and stores it as NaN.
            is_integer &= schema.is_addition or not (stored.follows and stored.role == "target")
            if is_integer and (values := arrays.flat(table[stored.column])).null_count:
                message = (
                    f'a value of "{name}" is missing, but the dataset stores it as int64, which '
                    f"has no NaN. Fill it in, or {SKIP_ADVICE}"
                )
                bad = _having(table[stored.column], values.is_null())
                table = counters.reject(table, bad, "missing integer", message)
        return table

    def report(self, schema: Schema, counters: Counters) -> Report:
        known, had_gaps = self.dataset.classes, set(self.dataset.carried().gaps)
        if new := all_classes(schema, counters)[len(known) :]:
            yield f"the new classes {listed(new)} get indices starting at {len(known):,}."
        for name in (name for name in schema.stored if name in self.dataset.raw):
            if (count := counters.missing[name]) and name not in had_gaps:
                values = "values" if count > 1 else "value"
                yield (
                    f'"{name}" has {count:,} missing {values}, but had none in the earlier dataset.'
                )
        if known and not schema.label:
            yield "the input has no label, so the dataset is only for making predictions."


@dataclass(frozen=True)
class RejectNewClasses(Step):
    """Rejects the examples that have a class which the dataset lacks."""

    classes: tuple[str, ...]

    needs = LABEL

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        column = arrays.whole(table[CLASSES])
        is_unknown = pc.invert(pc.is_in(arrays.flat(column), labels.texts(self.classes)))

        def messages(bad: np.ndarray) -> list[str]:
            known, shown = set(self.classes), listed(self.classes)
            own = ([n] if isinstance(n, str) else n for n in column.filter(bad).to_pylist())
            return [
                f"the label {quote_cell(next(n for n in names if n not in known))} is not among "
                f"the dataset's classes, {shown}. Keep only known classes with --keep-labels, or "
                + SKIP_ADVICE
                for names in own
            ]

        return counters.reject(table, _having(column, is_unknown), "unknown class", messages)


@dataclass(frozen=True)
class RejectHeldSequences(Step):
    """Rejects the rows of each sequence that the dataset holds, since a sequence can't grow."""

    dataset: EarlierDataset

    def apply(self, table: pa.Table, schema: Schema, counters: Counters) -> pa.Table:
        own, name = sequence_keys(table, schema), schema.sequence_key[0]
        distinct, held = own.unique(), [pa.array([], own.type)]
        for found in (each[0] for each in self.dataset.settled_tables(SEQUENCES_NAME)):
            held.append(arrays.whole(found.filter(pc.is_in(found, distinct))))

        def messages(bad: np.ndarray) -> list[str]:
            return [
                f'the dataset already holds the sequence whose "{name}" is {quote_cell(value)}, '
                "and --append can't make it longer. With --sequence-id, give each sequence whole, "
                f"or {SKIP_ADVICE}"
                for value in keys.as_text(table[name].filter(bad)).to_pylist()
            ]

        is_held = arrays.numbers(pc.is_in(own, pa.concat_arrays(held)))
        return counters.reject(table, is_held, "sequence already held", messages)


def _becomes(found: Feature, had: Feature) -> bool:
    """Whether a feature matches the dataset's type and shape. Integers may become floats."""
    is_typed = found.dtype == had.dtype or (found.dtype == "int64" and had.dtype in EXACT_IN)
    return is_typed and (found.shape, found.channels) == (had.shape, had.channels)


def _described(feature: Feature) -> str:
    channels = f", with the channels {quoted(feature.channels)}" if feature.channels else ""
    return f"{feature.dtype} of the shape {feature.shape}{channels}"


def _having(column: pa.Array, marked: pa.Array) -> np.ndarray:
    """Returns a mask of the rows that have one of the marked values."""
    mask = arrays.numbers(marked)
    return arrays.lists_with(mask, arrays.bounds(column)) if arrays.is_list(column) else mask
