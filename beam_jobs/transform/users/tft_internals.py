"""Imports TensorFlow and tensorflow-transform, and holds every use of the latter's internals.

tensorflow-transform sets TF_USE_LEGACY_KERAS, and `tf.keras` reads that once, on first use. Once
it has chosen Keras 3, the library imports Keras 2 under its own name, and both live side by side.
"""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from beam_jobs.transform.quiet import quiet_import

with quiet_import():
    import tensorflow as tf

    dir(tf.keras)
    tf.config.list_physical_devices()  # which logs an error where there is no GPU

    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform import impl_helper

__all__ = ["SAVED_METADATA", "tf", "tft", "tft_beam", "trace"]

#: The folder, inside a graph that was just analysed, that has its outputs' schema.
SAVED_METADATA: str = impl_helper.METADATA_DIR_NAME


def trace(function: Callable[..., Any], specs: Mapping[str, tf.TypeSpec]) -> tuple[Any, Any, Any]:
    """Returns a `preprocessing_fn`'s graph, inputs and outputs, without running analyzers."""
    with tempfile.TemporaryDirectory() as folder:
        return impl_helper.trace_preprocessing_function(function, specs, False, folder)
