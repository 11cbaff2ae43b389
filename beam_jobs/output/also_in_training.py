"""Counts the held-out examples whose model input also occurs in the training split.

Each batch leaves two files in scratch: the hash of every training input, and a random sample of the
held-out examples. The last task looks up every training hash in that sample. Examples are sampled,
not hashes, so the sampling error doesn't depend on how often an input repeats.

An --append must also compare its held-out examples with the earlier training examples. For that,
`settled/` keeps each build's training hashes, or the smallest of them if they are many.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from beam_jobs.examples.hashes import input_hashes, paired
from beam_jobs.output.folder import SETTLED_NAME, BuildFolder
from beam_jobs.partitioning.assign import SplitPositions
from beam_jobs.partitioning.partitioner import Partitioner
from readers import arrays
from readers.scratch import Scratch, write_stream
from tfrecord_io import storage
from tfrecord_io.codec.jit import inline, kernel
from tfrecord_io.codec.memory import address_of, prefetch
from tfrecord_io.manifest import Manifest, Split
from tfrecord_io.permute import unit
from tfrecord_io.schema import Feature

#: Of a larger held-out split, about this many examples are sampled. A share of 1% is then 2,000 of
#: them, give or take 45, so an error of 10% is 4.5 standard deviations.
HELD_OUT_SAMPLE = 200_000
#: Of more training examples than this, `settled/` keeps the hashes of about this many.
TRAINING_SAMPLE = 1_000_000
HELD_OUT_FILE, TRAINING_FILE = "held-out.arrow", "training.arrow"

_WARNING_SHARE = 0.01
#: A count that rests on a sample of earlier training hashes is given only if its standard error is
#: within this share of the count, or of 1% of the split if that is more.
_MOST_ERROR = 0.04
_HELD_OUT = pa.schema({"hash": pa.uint64(), "split": pa.uint16(), "draw": pa.float64()})


@dataclass(frozen=True)
class AlsoInTraining:
    """Counts one dataset's overlap. Call `add` for every batch, and then `counted`."""

    scratch: Scratch
    fold: int
    partitioner: Partitioner

    def add(
        self, batch: tuple[int, int], examples: pa.Table, at: SplitPositions, is_stored: np.ndarray
    ) -> None:
        """Writes a batch's two files. `is_stored` is False for an example that balancing drops."""
        metadata, name = self.partitioner.metadata, f"{batch[0]}-{batch[1]}"
        hashes = input_hashes(examples, _model_input(metadata.features))
        hashes |= np.uint64(1)  # since 0 marks a free slot
        splits, held = at.cells // metadata.strata, self.partitioner.plan.held
        training = hashes.compress(is_stored & (splits == metadata.training))
        _write(pa.table({"hash": training}), f"{self._folder(TRAINING_FILE)}/{name}")
        rows = np.flatnonzero(splits != metadata.training)
        draws = unit(paired(hashes[rows], at.numbers[rows] * held.size + at.cells[rows]))
        kept = np.flatnonzero(draws < _rates(held.sum(axis=1))[splits[rows]])
        sample = pa.table([hashes[rows[kept]], splits[rows[kept]], draws[kept]], _HELD_OUT)
        _write(sample, f"{self._folder(HELD_OUT_FILE)}/{name}")

    def counted(self, manifest: Manifest, folder: BuildFolder) -> Manifest:
        """Returns the manifest with the overlap counts, and saves the samples in `settled/`."""
        earlier = [f"{folder.output}/{each}" for each in manifest.settled_folders[:-1]]
        is_recorded = all(storage.status(f"{each}/{TRAINING_FILE}") for each in earlier)
        if not (is_recorded and _model_input(manifest.features)):
            return manifest
        rates = _rates(np.array([split.examples for split in manifest.splits.values()]))
        samples = [self._sample([f"{each}/{HELD_OUT_FILE}"], rates) for each in earlier]
        samples.append(own := self._sample(self._files(HELD_OUT_FILE), rates))
        sample = pa.concat_tables(samples)
        inputs = _Inputs(arrays.numbers(sample["hash"]))
        training = self._look_up_training(inputs)
        if not folder.plan_only:
            _write(own, folder.path(f"{SETTLED_NAME}/{HELD_OUT_FILE}"))
            _write(training, folder.path(f"{SETTLED_NAME}/{TRAINING_FILE}"))
        kept = (self.scratch.load(f"{each}/{TRAINING_FILE}") for each in earlier)
        share = min(map(inputs.look_up_earlier, kept), default=1.0)
        is_addition = np.arange(len(sample)) >= len(samples[0])
        splits, split_of = {}, arrays.numbers(sample["split"])
        for number, (name, split) in enumerate(manifest.splits.items()):
            rows = np.flatnonzero(split_of == number)
            splits[name] = inputs.counted(split, rows, is_addition[rows], share)
        manifest = replace(manifest, splits=splits)
        return replace(manifest, warnings=(*manifest.warnings, *warnings(manifest)))

    def _sample(self, paths: list[str], rates: np.ndarray) -> pa.Table:
        """Returns the held-out examples in these files, thinned to `rates` and sorted by draw."""

        def thinned(path: str) -> pa.Table:
            part = self.scratch.load(path)
            return part.filter(arrays.numbers(part["draw"]) < rates[arrays.numbers(part["split"])])

        parts = storage.read_each(thinned, paths, self.scratch.folder)
        sample = pa.concat_tables([_HELD_OUT.empty_table(), *parts])
        return arrays.take(sample, np.argsort(arrays.numbers(sample["draw"])))

    def _look_up_training(self, inputs: "_Inputs") -> pa.Table:
        """Looks up this build's training hashes, and returns the ones to keep in `settled/`."""
        plan, training = self.partitioner.plan, self.partitioner.metadata.training
        examples = np.minimum(plan.held, plan.stored)[training].sum()
        share = min(TRAINING_SAMPLE / max(int(examples), 1), 1.0)

        def smallest(path: str) -> np.ndarray:
            hashes = arrays.numbers(self.scratch.load(path)["hash"])
            inputs.look_up(hashes, 1.0)
            kept = hashes.compress(hashes <= np.uint64(int(share * 2**64) - 1))
            has_repeats = len(kept) > 2 * share * len(hashes)  # which could fill the memory
            return _distinct(kept) if has_repeats else kept

        with ThreadPoolExecutor() as threads:  # they all mark alike, so they need no lock
            parts = list(threads.map(smallest, self._files(TRAINING_FILE)))
        found = _distinct(inputs.hashes.compress(inputs.chances > 0))
        hashes = np.append(found, _distinct(np.concatenate([found[:0], *parts])))
        columns = {"hash": hashes, "is_held_out": np.arange(len(hashes)) < len(found)}
        return pa.table(columns, metadata={"share": repr(share)})

    def _folder(self, kind: str) -> str:
        return f"{self.scratch.folder}/inputs-{self.fold}/{kind}"

    def _files(self, kind: str) -> list[str]:
        return [file.path for file in storage.walk(self._folder(kind))]


class _Inputs:
    """A hash table of the sampled held-out inputs, which marks each one found in training."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes = np.zeros(4 << len(hashes).bit_length(), np.uint64)  # 0 is a free slot
        #: For an input that was found, the chance that it had of being found; otherwise 0.
        self.chances = np.zeros(len(self.hashes), np.float32)
        self._slots = np.empty(len(hashes), np.int64)  # of each sampled example
        _insert(self.hashes, hashes, self._slots)

    def look_up(self, hashes: np.ndarray, chance: float) -> None:
        _mark(self.hashes, self.chances, hashes, chance)

    def look_up_earlier(self, training: pa.Table) -> float:
        """Looks up an earlier build's saved hashes. Returns the share of hashes that it saved."""
        hashes, share = arrays.numbers(training["hash"]), float(training.schema.metadata[b"share"])
        self.look_up(hashes, share)
        self.look_up(hashes[arrays.numbers(training["is_held_out"])], 1.0)
        return share

    def counted(
        self, split: Split, rows: np.ndarray, is_addition: np.ndarray, share: float
    ) -> Split:
        """Returns the split with its count, given its rows of the sample.

        The examples of additions were compared with only a `share` of some earlier training hashes.
        """
        if not len(rows):
            return replace(split, also_in_training=0)
        slots = self._slots[rows]
        chances = self.chances[slots].astype(np.float64)
        found = (1 / chances[chances > 0]).sum()
        is_unsure = is_addition & (chances < 1) & (share < 1)
        unsure, repeats = np.unique(slots[is_unsure], return_counts=True)
        if len(unsure):
            seen = self.chances[unsure] > 0
            chances = self.chances[unsure[seen]]
            variance = ((repeats[seen] / chances) ** 2 * (1 - chances)).sum()
            variance += (repeats.max() * (1 / share - 1)) ** 2  # the sample may have missed one
            if variance**0.5 > _MOST_ERROR * max(found, _WARNING_SHARE * len(rows)):
                return split
        return replace(
            split,
            also_in_training=round(min(float(found) / len(rows), 1) * split.examples),
            also_in_training_is_estimate=len(rows) < split.examples or len(unsure) > 0,
        )


def warnings(manifest: Manifest) -> Iterator[str]:
    """Yields a warning if over 1% of some held-out split is also in training."""
    counts = [
        f"{'about ' * split.also_in_training_is_estimate}{count:,} of the {split.examples:,} "
        f'examples in "{name}" ({count / split.examples:.1%})'
        for name, split in manifest.splits.items()
        if (count := split.also_in_training or 0) > _WARNING_SHARE * split.examples
    ]
    if not counts:
        return
    copies = (
        "--dedupe kept them because they differ in the label or in another stored column."
        if manifest.options.get("dedupe")
        else "If they are copies, remove them with --dedupe."
    )
    yield (
        f"{' and '.join(counts)} have the same model input, after any transforms, as an example in "
        f'"{manifest.training_split}". So held-out scores may be too good. {copies} If they share '
        "a user, a device or another group, name that column in --group-by. Inputs that have few "
        "possible values repeat by chance, which does no harm."
    )


def _model_input(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """Returns the features that the loaders give a model by default."""
    sources, others = (
        {name: each for name, each in features.items() if each.role == role}
        for role in ("source", "feature")
    )
    return sources or others


def _rates(sizes: np.ndarray) -> np.ndarray:
    """Returns each split's sampling rate. An example is sampled if its `draw` is below it."""
    return HELD_OUT_SAMPLE / sizes.clip(1)


def _distinct(hashes: np.ndarray) -> np.ndarray:
    """Sorts the hashes in place, and returns each once. `np.unique` is many times slower."""
    hashes.sort()
    return hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]


def _write(table: pa.Table, path: str) -> None:
    with storage.create(path) as file:
        write_stream(table, file)


@inline
def _first_slot(table: np.ndarray, value: np.uint64) -> int:
    return np.int64(value >> np.uint64(1)) & len(table) - 1  # type: ignore[return-value]


@inline
def _slot(table: np.ndarray, value: np.uint64) -> int:
    """Returns the slot that holds the value, or else the free one where it belongs."""
    slot = _first_slot(table, value)
    while table[slot] and table[slot] != value:
        slot = slot + 1 & len(table) - 1
    return slot


@kernel
def _insert(table: np.ndarray, hashes: np.ndarray, slots: np.ndarray) -> None:
    for row in range(len(hashes)):
        slots[row] = _slot(table, hashes[row])
        table[slots[row]] = hashes[row]


@kernel
def _mark(table: np.ndarray, chances: np.ndarray, hashes: np.ndarray, chance: float) -> None:
    for row in range(len(hashes)):
        ahead = hashes[min(row + 32, len(hashes) - 1)]
        prefetch(address_of(table) + 8 * _first_slot(table, ahead))
        slot = _slot(table, hashes[row])
        if table[slot] and chances[slot] < chance:
            chances[slot] = chance
