"""The .ts format of the UEA and UCR archives: `@` headers, then a sample on each line.

A line such as `1,2,3:4,5,6:walk` has two channels of three steps, and then its label.
"""

import io
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readers import arrays
from readers.errors import BuildError
from readers.faults import Fault, in_order
from readers.formats import FilePart, Format, ParsedRows, each_part
from readers.options import MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions
from readers.values.lists import parse_lists
from readers.values.text import matches, split_lines

_NO_SAMPLE = r"^([#%@]|$)"
#: Pairs of a time and a value, a zero byte, or ? within a number.
_NO_VALUES = r"[\[\]()\x00]|[^,\s]\?|\?[^,\s]"
_NOT_WHOLE = r"[^-+\d,?\s]|\d{19}"


@dataclass(frozen=True)
class _TsHeader:
    channels: int
    last_column: str | None  # "label", "target", or None where lines hold only channels


def parse(part: FilePart, options: ReadOptions) -> ParsedRows:
    header = _read_header(part)
    lines = pc.ascii_trim_whitespace(split_lines(part.text))
    rows = np.flatnonzero(pc.invert(pc.match_substring_regex(lines, _NO_SAMPLE)))
    samples = lines.take(rows)  # with no label, some writers still put the colon before it
    fields = pc.split_pattern(samples if header.last_column else pc.ascii_rtrim(samples, ":"), ":")
    faults: list[Fault] = []

    def reject(bad: np.ndarray, reason: str, problem: str) -> None:
        faults.extend(Fault(n + 1, reason, problem, lines[n].as_py()) for n in rows[bad].tolist())

    width = header.channels + bool(header.last_column)
    fits = pc.list_value_length(fields).to_numpy() == width
    expected = f"{header.channels} channel{'s' * (header.channels > 1)}"
    expected += f" and a {header.last_column}" if header.last_column else ""
    reject(~fits, "wrong number of channels", f"It should have {expected}, separated by colons.")
    rows, fields = rows[fits], fields.filter(fits)

    cells = pc.list_slice(fields, 0, header.channels).flatten()
    series, bad_cells = _numbers(cells, "float64")
    if any(mark in part.text for mark in b"[]()?\0"):
        bad_cells = np.append(bad_cells, np.flatnonzero(matches(cells, _NO_VALUES)))
    unreadable = np.isin(np.arange(len(rows)), bad_cells // header.channels)
    lengths = pc.list_value_length(series).to_numpy().reshape(-1, header.channels)
    uneven = ~unreadable & ((lengths != lengths[:, :1]).any(axis=1) | (lengths[:, 0] == 0))
    reject(
        unreadable, "not a number", "One of its values is not a number. Write a missing value as ?."
    )
    reject(uneven, "uneven channels", "Its channels are empty or differ in length. Pad with ?.")
    good = ~unreadable & ~uneven

    kept = np.repeat(good, header.channels)
    cells, series = cells.filter(kept), series.filter(kept)
    if not pc.any(pc.match_substring_regex(cells, _NOT_WHOLE)).as_py():
        series, _ = _numbers(cells, "int64")
    columns = {"sequence": _time_major(series, lengths[good, 0], header.channels)}
    if header.last_column:
        last = pc.ascii_trim_whitespace(pc.list_element(fields.filter(good), header.channels))
        columns[header.last_column] = pc.if_else(pc.equal(last, "?"), None, last)
    return ParsedRows(
        pa.table(columns),
        lines=rows[good] + 1,
        count=len(lines),
        faults=in_order(faults),
        shapes={"sequence": (None, header.channels)},
        channels={"sequence": tuple(f"c{index}" for index in range(header.channels))},
        cells=frozenset(columns) - {"sequence"},
    )


def _numbers(cells: pa.Array, dtype: str) -> tuple[pa.Array, np.ndarray]:
    """Returns each cell's numbers, and the indices of the cells that hold anything else."""
    return parse_lists(pc.replace_substring(cells, "?", "nan"), dtype)


def _time_major(series: pa.Array, steps: np.ndarray, channels: int) -> pa.Array:
    """Turns each sample from [channels, time] to [time, channels]."""
    firsts = arrays.bounds_of(steps)  # in steps
    sample_start, length = np.repeat(firsts[:-1], steps), np.repeat(steps, steps)
    in_channel_0 = np.arange(firsts[-1]) + sample_start * (channels - 1)
    indices = in_channel_0[:, None] + length[:, None] * np.arange(channels)  # [step, channel]
    return pa.LargeListArray.from_arrays(firsts * channels, series.flatten().take(indices.ravel()))


def _read_header(part: FilePart) -> _TsHeader:
    tags, first_sample = {}, ""
    with io.TextIOWrapper(part.open(), "utf-8-sig", errors="replace") as file:
        for line in map(str.strip, iter(partial(file.readline, MAX_ROW_BYTES), "")):
            if line.startswith("@"):
                name, value, *_ = *line.lower().split(), ""
                tags[name] = value
            elif line and line[0] not in "#%":
                first_sample = line
                break
    if "@data" not in tags:
        raise BuildError(
            f"{part.path} has no @data line above its samples, so it is not a .ts file of time "
            "series. Give its --format."
        )
    if tags.get("@timestamps") == "true":
        raise BuildError(
            f"{part.path} has @timeStamps true, which is not supported. Save it as a table with "
            "a row for each step, and read that with --sequence-id and --order-by."
        )
    last = "label" if tags.get("@classlabel") == "true" else None
    last = "target" if tags.get("@targetlabel") == "true" else last
    declared = tags.get("@dimensions") or tags.get("@dimension", "")
    channels = first_sample.count(":") if last else first_sample.rstrip(":").count(":") + 1
    if declared.isdecimal():
        channels = int(declared[:18])
    if channels > MAX_COLUMNS:
        raise BuildError(f"{part.path} has more than {MAX_COLUMNS:,} channels, which is the limit.")
    return _TsHeader(max(channels, 1), last)


FORMAT = Format(each_part(parse), text=True, samples=lambda options: True)
