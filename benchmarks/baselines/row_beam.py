"""Row-wise Beam with WriteToTFRecord. Prints its seconds, imports excluded."""

import sys
import time

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from benchmarks.baselines.columns import typed

_LISTS = {float: "float_list", int: "int64_list", bytes: "bytes_list"}


def encode(line: str) -> bytes:
    example = tf.train.Example()
    for name, value in typed(line.split(",")).items():
        getattr(example.features.feature[name], _LISTS[type(value)]).value.append(value)
    return example.SerializeToString()


def main(source: str, output: str) -> None:
    with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
        records = pipeline | beam.io.ReadFromText(source, skip_header_lines=1) | beam.Map(encode)
        _ = records | beam.io.WriteToTFRecord(f"{output}/all", file_name_suffix=".tfrecord")


if __name__ == "__main__":
    start = time.perf_counter()
    main(*sys.argv[1:])
    print(time.perf_counter() - start)
