"""Batches in the one form that Keras takes on every backend."""

from typing import Any

from keras.utils import PyDataset


class KerasBatches(PyDataset):
    """Goes on to the next epoch of `batches` once Keras has had every batch of this one."""

    def __init__(self, batches: Any) -> None:
        super().__init__()
        self._batches = batches
        self._given: set[int] = set()

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        self._given.add(index)
        return self._batches[index]

    def on_epoch_end(self) -> None:
        # Keras also calls this after a look at the first batches, which is no epoch.
        if len(self._given) >= len(self):
            self._given.clear()
            self._batches.set_epoch(self._batches.state_dict()["epoch"] + 1)
