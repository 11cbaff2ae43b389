"""Z-scores through tensorflow-transform, a dict for each row. Prints its seconds."""

import sys
import tempfile
import time

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from benchmarks.baselines.columns import DECIMALS, INTEGERS, LABEL, TEXTS, typed

_TYPES = (
    dict.fromkeys(DECIMALS, tf.float32)
    | dict.fromkeys((*INTEGERS, LABEL), tf.int64)
    | dict.fromkeys(TEXTS, tf.string)
)


def scale(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return inputs | {name: tft.scale_to_z_score(inputs[name]) for name in DECIMALS}


def main(source: str, output: str) -> None:
    spec = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in _TYPES.items()}
    with tft_beam.Context(tempfile.mkdtemp(dir=output)), beam.Pipeline(FnApiRunner()) as pipeline:
        lines = pipeline | beam.io.ReadFromText(source, skip_header_lines=1)
        rows = lines | beam.Map(lambda line: typed(line.split(",")))
        raw = rows, tft.DatasetMetadata.from_feature_spec(spec)
        scaled, _ = raw | tft_beam.AnalyzeAndTransformDataset(scale, output_record_batches=True)
        records = scaled | tft_beam.EncodeTransformedDataset()
        _ = records | beam.io.WriteToTFRecord(f"{output}/all", file_name_suffix=".tfrecord")


if __name__ == "__main__":
    start = time.perf_counter()
    main(*sys.argv[1:])
    print(time.perf_counter() - start)
