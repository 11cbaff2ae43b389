"""--map: batches rows into calls, and checks that the results don't depend on the batching."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.examples import keys
from beam_jobs.examples.schema import Schema
from beam_jobs.options import functions
from beam_jobs.options.spec import MapSource, Spec
from beam_jobs.steps.sequences.gather import codes
from beam_jobs.steps.times import Calendar
from readers import arrays, mapping
from readers.errors import BuildError
from readers.frames.from_pandas import let_arrow_see_pandas
from readers.frames.tables import frame_tables
from readers.options import Dialect, ReadOptions
from readers.rows import LINE, PATH
from readers.schema.casts import Converter
from readers.schema.inference import ColumnCast
from tfrecord_io import storage

#: The fewest and the most rows or sequences of one call that are given to the function again.
_FEWEST, CHECKED = 16, 1024
#: Floats are equal within this share of their spread, or within so many of their last bits.
_SHARE, _LAST_BITS = 1e-5, 4
_ADVICE = {
    "sequences": "A call has several sequences, so group its rows by the columns of --sequence-id.",
    "rows": (
        "To get whole sequences, use --per-file, or give --sequence-id columns that exist before "
        "--map."
    ),
}


def input_options(spec: Spec) -> ReadOptions:
    """Returns the options for reading the input itself, before any function."""
    return mapping.before_map(spec.reading) if spec.map else spec.reading


def pickled(source: MapSource) -> bytes:
    function = source.function
    found = functions.find_function("--map", source.name) if function is None else function
    return functions.packed("--map", source.name, found)


@dataclass(frozen=True)
class Mapper:
    """Calls the function on rows or, where `schema` has a `sequence_key`, on whole sequences."""

    source: MapSource
    schema: Schema  # of the input
    #: Rows that differ in these never share a call, as the function couldn't tell them apart.
    apart: tuple[str, ...] = ()
    order: tuple[str, ColumnCast] | Calendar | None = None  # what orders a sequence's rows
    #: Where --append may continue a series: a file to create if results depend on its other rows.
    marker: str = ""

    def apply(self, rows: pa.Table, *carried: str) -> list[pa.Table]:
        """Maps the rows. Returns `mapping.results` in file order, with the `carried` columns."""
        if not len(rows):
            return []
        (order, units, calls), places = self._arranged(rows), rows.select([PATH, LINE])
        rows = rows.take(order) if (np.diff(order) < 0).any() else rows
        given, returned = mapping.arguments(rows, self.schema.input), list[pa.Table]()
        for start, end in pairwise(calls):
            own, span = given[start:end], order[start:end]
            place = mapping.place_of(places[span.min() : span.max() + 1])
            returned.append(result := _call(self.source, own, place))
            if self.marker and any(self._changes(own, result, np.arange(end - start), 1 / 8)):
                storage.write_bytes(self.marker, b"")
            if not start or units[start] != units[end - 1]:  # a lone one only shows randomness
                self._check(own, result, units[start:end] - units[start], 1 / 8, place)
        return mapping.results(returned, rows, self.schema.input, *carried)

    def probe(self, rows: pa.Table) -> None:
        """Checks that batching doesn't change these rows' results. `apply` reports other errors."""
        given, place = mapping.arguments(rows, self.schema.input), mapping.place_of(rows)
        if (result := self._tried(given)) is not None:
            self._check(given, result, np.arange(len(rows)), 1, place)

    def _arranged(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Returns the rows' order, each row's unit (sequence or row), and each call's bounds."""
        if not self.schema.sequence_key:
            return np.arange(len(rows)), np.arange(len(rows)), [0, len(rows)]
        owners, times = keys.numbered(rows, self.schema.sequence_key), []
        firsts = rows.select(self.apart).take(np.unique(owners, return_index=True)[1])
        calls = codes(keys.combined(firsts, self.apart))[owners]
        if isinstance(self.order, Calendar):
            times = [self.order.times(rows)[0]]
        elif self.order:
            name, cast = self.order
            key = Converter(name, rows[name], cast, Dialect(), lambda *_: None).key
            assert key is not None
            times = [arrays.numbers(key.fill_null(np.iinfo(np.int64).max))]
        order = np.lexsort((*times, owners, calls))
        units = arrays.owners(arrays.run_bounds(owners[order]))
        return order, units, arrays.run_bounds(calls[order]).tolist()

    def _check(
        self, given: pa.Table, result: pa.Table, units: np.ndarray, share: float, place: str
    ) -> None:
        """Raises BuildError if the function's results change when it gets fewer rows at once."""
        for name in self._changes(given, result, units, share):
            start = f'--map {self.source.name} returns different values of "{name}" for {place}'
            if (twice := self._tried(given)) is not None and _changed(result, twice):
                raise BuildError(
                    f"{start} each time that it is called, so the build could not be repeated.\n"
                    "If it draws random numbers, seed them from each row's own values."
                )
            what = "sequences" if self.schema.sequence_key else "rows"
            raise BuildError(
                f"{start} when it is called with fewer {what}, so the result would depend on how "
                f"rows are batched.\n{_ADVICE[what]} Return the rows in the order given. For "
                "statistics of the whole input, use --normalize or --fill-missing, or compute them "
                "beforehand.\nNote that pandas turns integers into floats only in the calls where "
                'one is missing. Give such a column one type first, with astype("Int64").'
            )

    def _changes(
        self, given: pa.Table, result: pa.Table, units: np.ndarray, share: float
    ) -> Iterator[str]:
        """Yields the name of a column that changes when only some of the units are mapped."""
        for rows in _parts(given, units, share):
            again = self._tried(given.take(rows))
            if again is not None and (name := _changed(result.take(rows), again)):
                yield name

    def _tried(self, given: pa.Table) -> pa.Table | None:
        with suppress(BuildError):
            return _call(self.source, given, "")
        return None


def _call(source: MapSource, rows: pa.Table, place: str) -> pa.Table:
    """Calls the function. Raises BuildError if it fails or returns a different number of rows."""
    function = _loaded(source)
    let_arrow_see_pandas()
    try:
        result = function(rows)
    except (Exception, SystemExit) as error:
        heading = f"--map {source.name} failed on {place}."
        raise functions.users_error(heading, error, __file__) from None
    tables = list(frame_tables(result, f"--map's result for {place}", lambda _: ()))
    if (count := sum(map(len, tables))) != len(rows):
        raise BuildError(
            f"--map {source.name} was given {len(rows):,} rows, {place}, and returned "
            f"{count:,}.\nReturn one row for each input row, in the same order. To filter rows "
            "out, add a column that marks them, and test it in --where."
        )
    return pa.concat_tables(tables)


@lru_cache(1)
def _loaded(source: MapSource) -> functions.Function:
    """Loads the function once in each worker, since it may carry a large table or a model."""
    return functions.unpacked("--map", source.name, storage.read_bytes(source.path))


def _parts(given: pa.Table, units: np.ndarray, share: float) -> Iterator[np.ndarray]:
    """Yields the rows of two scattered sets of units, which are rows or sequences.

    They include each column's last missing value, since filling a rare gap changes no other row.
    """
    count, rng = int(units[-1]) + 1, np.random.default_rng(0)
    chosen = rng.choice(count, min(max(int(count * share), _FEWEST), count, CHECKED), replace=False)
    gaps = [pc.indices_nonzero(c.is_null())[-1].as_py() for c in given.columns if c.null_count]
    chosen = np.append(chosen, np.setdiff1d(units[gaps], chosen))
    yield from (np.flatnonzero(np.isin(units, chosen[at::2])) for at in range(min(count, 2)))


def _changed(first: pa.Table, second: pa.Table) -> str | None:
    """Returns the name of a column that differs, or None. `second` may have narrower types."""
    for names in zip_longest(first.column_names, second.column_names):
        if names[0] != names[1]:
            return str(names[0] or names[1])
    for name, one, other in zip(first.column_names, first.columns, second.columns, strict=True):
        with suppress(pa.ArrowException):
            if one.equals(other) or all(_are_close(*pair) for pair in _leaves(one, other)):
                continue
        return str(name)
    return None


def _leaves(one: pa.ChunkedArray, other: pa.ChunkedArray) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yields the lists' lengths and the plain values of two nested columns, side by side."""
    one, other = arrays.whole(one), arrays.whole(other)
    one = one.dictionary_decode() if pa.types.is_dictionary(one.type) else one
    other = other.cast(one.type)
    if pa.types.is_struct(one.type):
        for fields in zip(one.flatten(), other.flatten(), strict=True):
            yield from _leaves(*fields)
    elif pa.types.is_nested(one.type) and not pa.types.is_map(one.type):
        yield pc.list_value_length(one), pc.list_value_length(other)
        yield from _leaves(one.flatten(), other.flatten())
    else:
        yield one, other


@np.errstate(all="ignore")
def _are_close(one: pa.Array, other: pa.Array) -> bool:
    """Whether values are equal, allowing for floats that were summed in another order."""
    if not pa.types.is_floating(one.type):
        return bool(one.equals(other))
    first, second = (arrays.numbers(each).astype(np.float64) for each in (one, other))
    known = first[np.isfinite(first)] if np.isfinite(first).any() else np.zeros(1)
    # `tolist` makes float64s of a model's float32s. Whole numbers show no sign of rounding.
    is_rounded = (known.astype(np.float32) == known).all() and (np.r_[first, second] % 1 > 0).any()
    kind = np.float32 if is_rounded else np.float64
    last_bits = np.finfo(np.float16 if one.type == pa.float16() else kind).eps * 2**_LAST_BITS
    spread = np.median(abs(known - np.median(known)))
    return bool(np.isclose(first, second, last_bits, _SHARE * spread, equal_nan=True).all())
