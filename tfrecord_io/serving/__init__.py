"""Apply the transform that a build fitted to raw values, with TensorFlow alone."""

from tfrecord_io.serving.transform import GRAPH_NAME, SIGNATURE_NAME, SavedGraph, load_transform

__all__ = ["GRAPH_NAME", "SIGNATURE_NAME", "SavedGraph", "load_transform"]
