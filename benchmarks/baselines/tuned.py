"""The tuned script: pyarrow.csv, tfx_bsl's RecordBatchToExamples and TFRecordWriter."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from pyarrow import csv
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from benchmarks.baselines.columns import CLASSES, DECIMALS, LABEL, TEXTS


def main(source: str, output: str, compression: str = "") -> None:
    types = dict.fromkeys(DECIMALS, pa.float32()) | dict.fromkeys(TEXTS, pa.large_binary())
    convert = csv.ConvertOptions(column_types=types)
    with tf.io.TFRecordWriter(f"{output}/all.tfrecord{compression and '.gz'}", compression) as out:
        for batch in csv.open_csv(source, convert_options=convert):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns[LABEL] = pc.index_in(columns[LABEL], pa.array(CLASSES)).cast(pa.int64())
            offsets = pa.array(np.arange(len(batch) + 1))
            lists = {name: pa.LargeListArray.from_arrays(offsets, v) for name, v in columns.items()}
            for record in RecordBatchToExamples(pa.record_batch(lists)):
                out.write(record)


if __name__ == "__main__":
    main(*sys.argv[1:])
