"""Detects new files that repeat a dataset's rows, while allowing natural duplicates.

Natural duplicates are as common within a file, or within the dataset, as between them. Rows that
were exported twice repeat only between them. The same test is applied to runs of consecutive rows,
which reveal an overlap even when single rows are often equal.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.basis import inputs
from beam_jobs.basis.dataset import reading_part
from beam_jobs.examples.hashes import row_hashes
from beam_jobs.steps.fingerprint import (
    MOST_REPEATS,
    ROW,
    STEP,
    STRETCH,
    coincidence,
    is_sampled,
    sampled_share,
)
from readers import arrays
from readers.decoding.decode import decode
from readers.errors import BuildError
from readers.files.compression import compression_of, unpacked
from tfrecord_io import storage
from tfrecord_io.codec.records import read_records
from tfrecord_io.manifest import Manifest, Shard

_HELD = -1  # stands for the dataset among the numbers of the files
#: A bound on the chance that one test stops a table whose rows repeat by nature. It is loose: the
#: true chance is several times lower.
_CHANCE = 0.005
_LEEWAY = 1.2  # real files are not random draws, so repeats between them may have higher odds
_FEW = 0.001  # coincidences that are too unlikely to explain a repeat
_SAMPLE_BYTES, _BLOCK = 1 << 30, 1 << 18  # of shards: the most to read, and how much at a time


def check_rows(
    files: pa.Table, sample: pa.Table, held: pa.Table, held_samples: Iterable[pa.Table]
) -> None:
    """Raises BuildError if the new `files` repeat rows of the `held` files, or of each other."""
    sizes, held_rows = arrays.numbers(files["rows"]), _sum(held["rows"])
    new_rows, total = int(sizes.sum()), int(sizes.sum() + held_rows)
    hashes, places = _sorted_sample(sample, held_samples, total)
    chance = max(_sum(each["chance"]) / max(_sum(each["rows"]), 1) for each in (files, held))
    for kind in (ROW, STEP, STRETCH):
        own, at = hashes[hashes % 4 == kind], places[hashes % 4 == kind]
        may_coincide = kind == ROW and chance * new_rows * total > _FEW
        found = _unnatural(own, at != _HELD, [held_rows, new_rows], may_coincide)
        # A daily file has each shop once, so rows that coincide can do so only between files.
        if not (len(found) or may_coincide):
            found = _unnatural(own, at, [held_rows, *sizes], may_coincide)
        if len(found):
            one, other = at[found[0] :][:2]
            rows = _count_copies(hashes, places, one, ROW if kind == STRETCH else kind)
            raise _repeated(_describe(files, one, other, rows, sampled_share(total)))


def _sorted_sample(
    sample: pa.Table, held_samples: Iterable[pa.Table], total: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sampled hashes in sorted order, and each one's file number or _HELD."""
    sample = sample.filter(is_sampled(arrays.numbers(sample["hash"]), total))
    new, stored = arrays.numbers(sample["hash"]), (arrays.numbers(t["hash"]) for t in held_samples)
    hashes = np.concatenate([new, *(each[is_sampled(each, total)] for each in stored)])
    places = np.append(sample["file"], np.full(len(hashes) - len(new), _HELD))
    order = np.lexsort((places, hashes))
    return hashes[order], places[order]


def _count_copies(hashes: np.ndarray, places: np.ndarray, source: int, kind: int) -> int:
    """Counts the hashes of one kind that `source` has, and that other new files have too."""
    is_copy = np.isin(hashes, hashes[places == source]) & (places != source) & (places != _HELD)
    return int((is_copy & (hashes % 4 == kind)).sum())


def _describe(files: pa.Table, one: int, other: int, rows: int, share: float) -> str:
    """Describes the `rows` repeats found between files `one` and `other` in a sampled `share`."""
    count = f"{rows:,}" if share == 1 else f"about {round(rows / share):,}"
    first, second = inputs.names(files.take(np.searchsorted(files["file"], [one, other])))
    if one != _HELD:
        return f"{count} rows of {first} are in other new files too, such as {second}"
    new = _sum(files["rows"])
    return f"the dataset already holds {count} of the {new:,} new rows, such as some in {second}"


def check_examples(held: Manifest, new: Manifest, folder: str) -> None:
    """Does what `check_rows` does for an older dataset with no row sample, using its shards."""
    (old, chance), (added, _) = (_stored_hashes(manifest, folder) for manifest in (held, new))
    hashes = np.concatenate([old, added])
    order, sizes = np.argsort(hashes, kind="stable"), [len(old), len(added)]
    if len(_unnatural(hashes[order], order >= len(old), sizes, chance * math.prod(sizes) > _FEW)):
        raise _repeated(
            f"the dataset already holds {np.isin(added, old).sum():,} of the {len(added):,} new "
            "examples that were compared with it"
        )


def _stored_hashes(manifest: Manifest, folder: str) -> tuple[np.ndarray, float]:
    """Returns the hashes of a random sample of the examples, and the chance of a coincidence."""
    size = sum(shard.bytes for split in manifest.splits.values() for shard in split.shards)
    share = min(sampled_share(manifest.accounting.written), _SAMPLE_BYTES / size)
    names = [name for name, each in manifest.features.items() if each.role not in ("path", "split")]
    chances = []

    def first_hashes(shard: Shard) -> np.ndarray:
        found, wanted = [np.zeros(0, np.uint64)], math.ceil(shard.examples * share)
        with reading_part(path := f"{folder}/{shard.path}"), storage.open(path) as file:
            for frames in read_records(unpacked(file, compression_of(path)).read, _BLOCK):
                decoded = decode(frames, len(manifest.features)).columns
                columns = {name: _as_lists(decoded.get(name), len(frames)) for name in names}
                found.append(row_hashes(columns, len(frames)))
                chances.append(coincidence(columns, found[-1]) if len(found) == 2 else 0)
                if sum(map(len, found)) >= wanted:
                    break
        return np.concatenate(found)[:wanted]

    hashes = [np.zeros(0, np.uint64)]
    for name, split in manifest.splits.items():
        own = np.concatenate([hashes[0], *storage.read_each(first_hashes, split.shards, folder)])
        has_copies = name == manifest.training_split and manifest.accounting.repeated
        hashes.append(np.unique(own) if has_copies else own)
    return np.concatenate(hashes), max(chances)


def _as_lists(column: pa.Array | None, rows: int) -> pa.Array:
    """Returns a decoded feature as a list column, even if each record has only one value."""
    if column is None or pa.types.is_null(column.type):
        return arrays.lists(np.zeros(rows + 1, np.int64), pa.array([], pa.int64()))
    if arrays.is_list(column):
        return column
    return arrays.lists(arrays.bounds_of(arrays.numbers(column.is_valid())), column.drop_null())


def _sum(column: pa.ChunkedArray) -> float:
    return pc.sum(column, min_count=0).as_py()


def _repeated(problem: str) -> BuildError:
    return BuildError(
        f"{problem}. They would be stored twice, perhaps in two splits, so nothing was "
        "added.\nAppend each new row once, or rebuild the dataset with --overwrite. If these are "
        "new rows that only look the same, add them with --allow-repeats."
    )


def _unnatural(
    hashes: np.ndarray, parts: np.ndarray, sizes: Sequence[float], may_coincide: bool
) -> np.ndarray:
    """Returns the first index of each hash that repeats only across parts, beyond chance.

    The hashes are sorted, and equal ones by their `parts`. `sizes` has the rows of each part.
    """
    runs = arrays.run_bounds(hashes)
    follows_own = np.append(False, parts[1:] == parts[:-1])[: len(parts)]
    follows_own[runs[:-1]] = False
    counts, is_within = np.diff(runs), arrays.lists_with(follows_own, runs)
    is_between = (counts > 1) & ~is_within
    if not (is_within.any() or may_coincide):  # no row repeats by nature
        return runs[:-1][is_between]
    rows = np.array(sizes, float)
    pairs_within = rows @ (rows - 1)
    odds = _LEEWAY * (rows.sum() * (rows.sum() - 1) - pairs_within) / max(pairs_within, 1)
    rare = (is_between[counts == count] for count in range(2, MOST_REPEATS))
    return runs[:-1][is_between & any(_is_unlikely(each, odds) for each in rare)]


def _is_unlikely(hits: np.ndarray, odds: float) -> bool:
    """Whether this many hits are less likely than _CHANCE, by Chernoff's bound."""
    chance, share = odds / (1 + odds), hits.sum() / max(len(hits), 1)
    if share <= chance:
        return False
    outcomes = ((share, chance), (1 - share, 1 - chance))
    divergence = sum(seen * math.log(seen / due) for seen, due in outcomes if seen)
    return bool(len(hits) * divergence > -math.log(_CHANCE))
