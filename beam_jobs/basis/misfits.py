"""Rejects the examples that the basis has no place for."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys, labels
from beam_jobs.examples.builder import ExampleBuilder
from beam_jobs.examples.counters import SKIP_ADVICE
from beam_jobs.examples.labels import CLASSES
from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.sequences.plan import STEP_CLASSES
from beam_jobs.messages import listed
from beam_jobs.options.basis import SEQUENCES_NAME, Basis
from beam_jobs.options.roles import LABEL, SEQUENCE_ID
from readers import arrays
from readers.faults import quote_cell
from readers.values.lists import lists_with
from tfrecord_io import storage


def fitting(examples: pa.Table, builder: ExampleBuilder, basis: Basis) -> pa.Table:
    """The other examples."""
    plan = builder.plan
    for name, feature in plan.features.items():
        is_plain = name not in plan.transform_plan.names and plan.origins[name] != STEP_CLASSES
        if feature.dtype == "int64" and is_plain:
            examples = _without_gaps(examples, name, builder)
    if plan.roles[LABEL] and not basis.is_extended:
        examples = _of_known_classes(examples, builder, basis)
    return examples


def new_sequences(rows: pa.Table, builder: ExampleBuilder, basis: Basis) -> pa.Table:
    """The rows of sequences that the dataset doesn't hold. One that it does can't grow."""
    own = builder.sequence_keys(rows)
    distinct, held = own.unique(), [pa.array([], own.type)]
    for path in filter(storage.status, basis.settled(SEQUENCES_NAME)):
        with storage.open(path) as file:
            held += (b[0].filter(pc.is_in(b[0], distinct)) for b in pa.ipc.open_stream(file))
    is_held = arrays.numbers(pc.is_in(own, pa.concat_arrays(held)))
    name = builder.plan.roles[SEQUENCE_ID][0]

    def messages(bad: np.ndarray) -> list[str]:
        return [
            f'the dataset already holds the sequence whose "{name}" is {quote_cell(value)}, and '
            "--append can't make it longer. With --sequence-id, give each sequence whole, or "
            + SKIP_ADVICE
            for value in keys.as_text(rows[name].filter(bad)).to_pylist()
        ]

    return builder.counters.reject(rows, is_held, "sequence already held", messages)


def _without_gaps(examples: pa.Table, name: str, builder: ExampleBuilder) -> pa.Table:
    column = arrays.whole(examples[builder.plan.origins[name]])
    if not arrays.flat(column).null_count:
        return examples
    message = (
        f'a value of "{name}" is missing, and it is int64 in the dataset, which has no NaN. Fill '
        f"it in, or {SKIP_ADVICE}"
    )
    bad = _having(column, arrays.flat(column).is_null())
    return builder.counters.reject(examples, bad, "missing integer", message)


def _of_known_classes(examples: pa.Table, builder: ExampleBuilder, basis: Basis) -> pa.Table:
    column = arrays.whole(examples[CLASSES])
    is_unknown = pc.invert(pc.is_in(arrays.flat(column), labels.texts(basis.classes)))

    def messages(bad: np.ndarray) -> list[str]:
        known, shown = set(basis.classes), listed(basis.classes)
        own = ([n] if isinstance(n, str) else n for n in column.filter(bad).to_pylist())
        return [
            f"the label {quote_cell(next(n for n in names if n not in known))} is not among the "
            f"dataset's classes, {shown}. Choose from those with --keep-labels, or {SKIP_ADVICE}"
            for names in own
        ]

    return builder.counters.reject(examples, _having(column, is_unknown), "unknown class", messages)


def _having(column: pa.Array, marked: pa.Array) -> np.ndarray:
    """The rows that have one of the marked values."""
    mask = arrays.numbers(marked)
    return lists_with(mask, arrays.bounds(column)) if arrays.is_list(column) else mask


def differences(metadata: DatasetMetadata, basis: Basis) -> Iterator[str]:
    """`metadata` is from before any transform."""
    if new := metadata.classes[len(basis.classes) :]:
        yield f"the new classes {listed(new)} take the indices from {len(basis.classes):,} on."
    had = set(basis.carried().gaps)
    for name in (name for name in metadata.gaps if name in basis.raw and name not in had):
        count = metadata.missing[name]
        yield f'"{name}" has {count:,} missing value{"s" * (count > 1)}, and had none before.'
    if basis.classes and not metadata.label:
        yield "the input has no label, so none is stored."
