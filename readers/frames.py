"""Writes a frame as a Parquet file, which is then read as any other is."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfrecord_io import storage


def write_frame(frame: Any, name: str, path: str) -> None:
    reader = pa.RecordBatchReader.from_stream(frame)
    with storage.create(path) as file, pq.ParquetWriter(file, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
