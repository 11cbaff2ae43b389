"""Warnings about the flags that read the input, and about the splits that its files name."""

import re
from collections.abc import Iterator

from beam_jobs.examples.chain import Chain
from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import Schema
from beam_jobs.examples.step import Idle
from beam_jobs.messages import listed
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.roles import SPLIT_COLUMN
from beam_jobs.options.spec import Spec
from readers import InputSchema
from readers.faults import shell_flag
from tfrecord_io.cells.numbers import NUMBER


def input_warnings(chain: Chain, counters: Counters, spec: Spec) -> Iterator[str | Idle]:
    schema, is_trimmed = chain.input, "trim_padding" in spec.settings
    numbers = list(filter(re.compile(NUMBER, re.ASCII).fullmatch, spec.reading.dialect.na_values))
    yield from _splits(counters, spec)
    yield from () if is_trimmed else _numbers_in_lists(schema, numbers)
    if markers := [cell for cell in numbers if is_trimmed or float(cell) == 0]:
        yield from _padding_as_gaps(chain.schema, counters, markers[0])
    for key, flag in FLAGS.items():
        is_used = not flag.formats or not schema.formats.isdisjoint(flag.formats)
        is_used |= bool(spec.joins) and flag.holds_for_join
        is_used |= bool(spec.reading.columns.types) and key in ("decimal", "thousands")
        if not is_used:
            yield Idle(key, f"the input is read as {' and '.join(sorted(schema.formats))}")


def _splits(counters: Counters, spec: Spec) -> Iterator[str | Idle]:
    has_field = any("{split}" in each.pattern and not each.split for each in spec.reading.inputs)
    if has_field and not spec.roles[SPLIT_COLUMN]:
        yield (
            "another flag divides the input, so {split} in the pattern is stored as a column and "
            "does not decide the splits. To keep a given split whole, name its files with "
            "--split-input."
        )
    splits = {*counters.splits, *spec.reading.earlier_splits}
    for name in sorted({name.casefold() for name in counters.splits}):
        if len(alike := sorted(s for s in splits if s.casefold() == name)) > 1:
            yield (
                f"the splits {listed(alike)} differ only in case, but are treated as separate "
                "splits."
            )
    if all(each.split for each in spec.reading.inputs):
        yield Idle("split_column", "--split-input names the split of every file")


def _numbers_in_lists(schema: InputSchema, numbers: list[str]) -> Iterator[str]:
    """Warns of each number in --na-values that a column of lists may hold."""
    for cell in numbers:
        if names := [
            name
            for name, column in schema.columns.items()
            if column.shape and column.dtype != "string" and column.largest >= abs(float(cell))
        ]:
            yield (
                f"--na-values matches whole cells, so {cell} is not treated as missing inside the "
                f"lists of {listed(names)}. Save such values as NaN."
            )


def _padding_as_gaps(schema: Schema, counters: Counters, marker: str) -> Iterator[str]:
    for name, stored in schema.stored.items():
        if stored.column in schema.stacks and counters.missing[name]:
            yield (
                f'--na-values makes every {marker} missing, not only those at the end: "{name}" '
                f"has {counters.missing[name]:,} missing values. To drop only padding, use "
                f"--trim-padding {shell_flag('--pad-value', marker)} instead."
            )
