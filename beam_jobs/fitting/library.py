"""TensorFlow and tensorflow-transform, imported so that the process keeps Keras 3.

tensorflow-transform sets TF_USE_LEGACY_KERAS, and `tf.keras` reads that once, on first use. Once
it has chosen Keras 3, the library imports Keras 2 under its own name, and both live side by side.
"""

import os
from unittest.mock import patch

with patch.dict(os.environ):
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # the build reports errors itself
    import tensorflow as tf

    dir(tf.keras)

    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform import impl_helper

__all__ = ["impl_helper", "tf", "tft", "tft_beam"]
