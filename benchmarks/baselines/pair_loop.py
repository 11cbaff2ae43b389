"""Aligned lines of token ids through a Python loop and TFRecordWriter."""

import sys

import tensorflow as tf


def main(folder: str, output: str) -> None:
    with (
        open(f"{folder}/source.txt") as sources,
        open(f"{folder}/target.txt") as targets,
        tf.io.TFRecordWriter(f"{output}/all.tfrecord") as out,
    ):
        for source, target in zip(sources, targets, strict=True):
            example = tf.train.Example()
            features = example.features.feature
            features["source"].int64_list.value.extend(map(int, source.split()))
            features["target"].int64_list.value.extend(map(int, target.split()))
            out.write(example.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
