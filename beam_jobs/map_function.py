"""--map: takes the user's function to the workers, calls it there, and words its errors."""

import io
import linecache
import marshal
import pickle
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

import pyarrow as pa

from beam_jobs.options.functions import find_function, users_error
from beam_jobs.options.spec import MapSource, Spec
from readers.errors import BuildError, UsageError
from readers.frames.from_pandas import let_arrow_see_pandas
from readers.frames.tables import frame_tables
from readers.mapping import before_map
from readers.options import ReadOptions
from tfrecord_io import storage

Sources = dict[str, list[str]]  # lines, by the name of their file or notebook cell
_CACHED: Any = type(lru_cache(len))


def input_options(spec: Spec) -> ReadOptions:
    """Returns the options for reading the input itself, before any function."""
    return before_map(spec.reading) if spec.map else spec.reading


def pickled(source: MapSource) -> bytes:
    """Pickles the function, with its source text for tracebacks to quote."""
    import cloudpickle  # only a build with --map has it on a cluster's workers

    sources: Sources = {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _CACHED) and value.__module__ in ("<run_path>", "__main__"):
                return _with_cache, (value.__wrapped__, value.cache_parameters())  # not by name
            if not isinstance(value, CodeType):
                return super().reducer_override(value)
            sources[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name

    function = find_function("--map", source.name) if source.function is None else source.function
    try:
        Pickler(file := io.BytesIO()).dump(function)
    except Exception as error:
        raise UsageError(
            f"--map {source.name} can't be sent to the workers: {error}.\nIt takes along all that "
            "it refers to, so open a file or a connection inside the function."
        ) from None
    return pickle.dumps((file.getvalue(), sources))


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    """Wraps a function in `lru_cache` again, with an empty cache on each worker."""
    return lru_cache(**parameters)(function)


def map_rows(source: MapSource, rows: pa.Table, place: str) -> pa.Table:
    """Calls the function on the rows at `place`. Raises BuildError unless it returns as many."""
    function, sources = _loaded(source)
    let_arrow_see_pandas()
    try:
        result = function(rows)
    except (Exception, SystemExit) as error:
        linecache.cache.update({n: (0, None, lines, n) for n, lines in sources.items() if lines})
        raise users_error(f"--map {source.name} failed on {place}.", error, __file__) from None
    tables = list(frame_tables(result, f"--map's result for {place}", lambda _: ()))
    if (count := sum(map(len, tables))) != len(rows):
        raise BuildError(
            f"--map {source.name} was given {len(rows):,} rows, {place}, and returned {count:,}.\n"
            "Return one row for each, in the same order. To leave some out, add a column that "
            "marks them, and test it in --where."
        )
    return pa.concat_tables(tables)


@lru_cache(1)
def _loaded(source: MapSource) -> tuple[Callable[[pa.Table], Any], Sources]:
    """Loads the function once in each worker, since it may carry a large table or a model."""
    function, sources = pickle.loads(storage.read_bytes(source.path))
    try:
        return pickle.loads(function), sources
    except Exception as error:
        heading = (
            f"--map {source.name} can't be loaded on a worker. Each module that it uses must be "
            "installed there."
        )
        raise users_error(heading, error, __file__) from None
