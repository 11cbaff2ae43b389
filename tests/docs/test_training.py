"""The training guide's parts for Keras and NumPy. tests/hosts runs those for PyTorch and JAX."""

import keras
import numpy as np
import pytest

from tests import manual

pytestmark = pytest.mark.slow


def test_the_guide_trains_pads_balances_and_resumes(shop):
    keras.utils.set_random_seed(0)
    found = {}
    manual.follow("docs/guides/training.md", variables=found, skip=["pip install", "torch", "jax"])
    assert found["accuracy"] > 0.95  # of 0.9, for always answering "healthy"
    assert found["model"].history.history["loss"][-1] < 0.2
    assert found["model"].optimizer.iterations == 3 * (4000 // 128)
    counts = found["about"].splits["train"].label_counts.values()
    totals = np.multiply([*counts], [*found["about"].class_weights.values()])
    assert totals == pytest.approx([4000 / 3] * 3)
