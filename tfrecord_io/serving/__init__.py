"""Apply the transform that a build fitted to raw values, with TensorFlow alone."""

from tfrecord_io.serving.raw_values import batch_spec
from tfrecord_io.serving.transform import GRAPH_NAME, PROCESS, SavedGraph, load_transform

__all__ = ["GRAPH_NAME", "PROCESS", "SavedGraph", "batch_spec", "load_transform"]
