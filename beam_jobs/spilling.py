"""Moves what only the launcher holds, frames and the function of --map, to scratch for workers."""

from dataclasses import replace

from beam_jobs.options.spec import MapSource, Spec
from readers.options import FrameSource, Input
from readers.scratch import Scratch


def with_spilled_values(spec: Spec, scratch: Scratch | None) -> Spec:
    """The spec with a path in place of each. A dry run has no scratch, and reads no frame."""
    if spec.map:  # first, since a stream can be read only once
        spec = replace(spec, map=_spill_function(spec.map, scratch))
    inputs = tuple(_spill_frame(each, scratch) for each in spec.reading.inputs)
    return replace(spec, reading=replace(spec.reading, inputs=inputs))


def _spill_function(source: MapSource, scratch: Scratch | None) -> MapSource:
    from beam_jobs import map_function
    from tfrecord_io import storage

    data, path = map_function.pickled(source), ""
    if scratch:
        storage.write_bytes(path := scratch.new_path(), data)
    return MapSource(source.name, path=path)


def _spill_frame(source: Input, scratch: Scratch | None) -> Input:
    if not source.frame:
        return source
    from readers.frames import write_frame

    path = ""
    if scratch:
        write_frame(source.frame.rows, source.pattern, path := f"{scratch.new_path()}.parquet")
    return replace(source, frame=FrameSource(path=path))
