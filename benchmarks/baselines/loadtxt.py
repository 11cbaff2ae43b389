"""Per-sample files through numpy.loadtxt and TFRecordWriter."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.baselines.columns import CLASSES


def main(source: str, output: str) -> None:
    with tf.io.TFRecordWriter(f"{output}/all.tfrecord") as out:
        for path in sorted(Path(source).glob("*/*.csv")):
            steps = np.loadtxt(path, np.float32, delimiter=",")
            example = tf.train.Example()
            features = example.features.feature
            features["sequence"].float_list.value.extend(steps.ravel().tolist())
            features["label"].int64_list.value.append(CLASSES.index(path.parent.name))
            out.write(example.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
