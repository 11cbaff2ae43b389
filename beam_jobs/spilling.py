"""Saves in-memory frames and the --map function to scratch, where workers can read them."""

from dataclasses import replace

from beam_jobs import map_function
from beam_jobs.options.spec import MapSource, Spec
from readers.frames.tables import write_frame
from readers.options import ColumnOptions, FrameSource, Input
from readers.scratch import Scratch
from tfrecord_io import storage


def with_spilled_values(spec: Spec, scratch: Scratch | None) -> Spec:
    """Returns the spec with a path for each frame and function. A dry run saves nothing."""
    if spec.map:  # first, since a stream can be read only once
        spec = replace(spec, map=_spill_function(spec.map, scratch))
    flags = map_function.input_options(spec).columns
    inputs = tuple(_spill_frame(each, flags, scratch) for each in spec.reading.inputs)
    return replace(spec, reading=replace(spec.reading, inputs=inputs))


def _spill_function(source: MapSource, scratch: Scratch | None) -> MapSource:
    data, path = map_function.pickled(source), ""
    if scratch:
        storage.write_bytes(path := scratch.new_path(), data)
    return MapSource(source.name, path=path)


def _spill_frame(source: Input, flags: ColumnOptions, scratch: Scratch | None) -> Input:
    if not source.frame:
        return source
    path = f"{scratch.new_path()}.parquet" if scratch else ""
    if path:
        write_frame(source.frame.rows, source.pattern, flags, path)
    return replace(source, frame=FrameSource(path=path))
