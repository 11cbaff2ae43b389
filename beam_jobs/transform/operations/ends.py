"""--bos-eos: puts the start and end ids around each sequence of token ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.options.spec import Fitting
from beam_jobs.transform.feature_names import PAIR, FeatureNames
from beam_jobs.transform.operations.base import Features, Flattened, Given, Request, TextOperation
from beam_jobs.transform.operations.vocabulary import END_ID, START_ID, Vocabulary
from beam_jobs.transform.statistics import Fitted
from tfrecord_io.schema import Feature


class AddEnds(TextOperation):
    key = "bos_eos"

    @classmethod
    def find(cls, settings: Fitting, names: FeatureNames, features: Features) -> dict[str, Given]:
        return Vocabulary.find(settings, names, features) if cls.key in settings else {}

    @classmethod
    def bind(cls, request: Request) -> "AddEnds | None":
        shape, role = request.feature.shape, request.feature.role
        is_tokens = shape == (None,) or (len(shape) == 1 and role in PAIR)
        return cls(request.asked[cls]) if is_tokens else None

    def result(self, feature: Feature) -> Feature:
        return replace(feature, shape=(feature.shape[0] and feature.shape[0] + 2,), channels=())

    def apply(self, values: Flattened, fitted: Fitted) -> Flattened:
        assert values.bounds is not None
        rows, places = len(values.bounds) - 1, values.bounds.repeat(2)[1:-1]
        ids = np.insert(values.values.to_numpy(), places, np.tile([START_ID, END_ID], rows))
        return Flattened(values.bounds + 2 * np.arange(rows + 1), pa.array(ids))

    def apply_in_tensorflow(self, values: Any, fitted: Fitted) -> Any:
        import tensorflow as tf

        rows = values.nrows() if isinstance(values, tf.RaggedTensor) else tf.shape(values)[0]
        column = tf.ones([rows, 1], tf.int64)
        return tf.concat([column * START_ID, values, column * END_ID], axis=1)
