"""Wraps `batches` as a Keras PyDataset, which works on any backend."""

from typing import Any

from keras.distribution import distribution
from keras.utils import PyDataset


class KerasBatches(PyDataset):
    """Gives `batches` to Keras, and starts the next epoch once Keras has read every batch."""

    def __init__(self, batches: Any) -> None:
        super().__init__()
        self._batches = batches
        self._given: set[int] = set()

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        """Returns batch number `index` of the current epoch."""
        self._given.add(index)
        return self._batches[index]

    def on_epoch_begin(self) -> None:
        """Raises ValueError for a setup in which Keras would skip some batches."""
        if self._batches.epoch_start.examples:
            raise ValueError(
                "These batches start within an epoch, and Keras would make every epoch as short as "
                "that one. Resume at an epoch's start, with initial_epoch or set_epoch."
            )
        spread = distribution()
        if getattr(spread, "num_data_shards", 1) > 1 and spread.auto_shard_dataset:
            raise ValueError(
                "keras.distribution would drop some of each process's batches. Give it "
                "auto_shard_dataset=False, and give `batches` num_hosts='auto'."
            )

    def on_epoch_end(self) -> None:
        """Moves on to the next epoch's order."""
        # Keras also calls this after a look at the first batches, which is no epoch.
        if len(self._given) >= len(self):
            self._given.clear()
            self._batches.set_epoch(self._batches.epoch_start.epoch + 1)
