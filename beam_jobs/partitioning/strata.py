"""An example's stratum: the one label that it counts under in splitting and balancing."""

import numpy as np
import pyarrow as pa

from beam_jobs.examples.metadata import DatasetMetadata
from beam_jobs.examples.schema import CLASSES
from readers import arrays


def label_indices(keys: pa.Table, metadata: DatasetMetadata) -> pa.Array:
    """Returns each example's stored label, or zeros where there is no label."""
    if not metadata.label:
        return pa.array(np.zeros(len(keys), np.int64))
    return metadata.class_index.indices(keys[CLASSES])


def strata(indices: pa.Array, metadata: DatasetMetadata) -> np.ndarray:
    """Returns each example's label, or the rarest of its labels."""
    if not metadata.is_stratified:
        return np.zeros(len(indices), np.int64)
    if arrays.is_list(indices):
        return metadata.class_index.rarest(indices)
    return arrays.numbers(indices)
