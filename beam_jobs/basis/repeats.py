"""Tells new files that bring a dataset's rows again from a table whose rows repeat by nature.

A row that repeats by nature does so within a file, or within the dataset, as readily as between
them. Rows that were exported again repeat only between them. The same holds for stretches of
consecutive rows, which show an overlap where single rows are common.
"""

import math
from collections.abc import Iterable
from itertools import product

import numpy as np
import pyarrow as pa

from beam_jobs.basis import inputs
from beam_jobs.basis.dataset import reading_part
from beam_jobs.examples.hashes import row_hashes
from beam_jobs.steps.fingerprint import MOST_REPEATS, is_sampled, sampled_share
from readers import arrays
from readers.errors import BuildError
from readers.files.compression import compression_of, unpacked
from tfrecord_io import storage
from tfrecord_io.codec.records import read_records
from tfrecord_io.manifest import Manifest, Shard

_HELD = -1  # stands for the dataset among the numbers of the files
_CHANCE = 1e-4  # of stopping a table whose rows repeat by nature
_LEEWAY = 1.5  # real files are not random draws, so repeats between them may have higher odds
_SAMPLE_BYTES, _BLOCK = 1 << 30, 1 << 18  # of shards: the most to read, and how much at a time


def check_rows(files: pa.Table, sample: pa.Table, held: Iterable[pa.Table], held_rows: int) -> None:
    """Raises BuildError if the rows of the new files repeat the dataset's, or each other's.

    `sample` is that of the new `files`, and `held` has the sample of each of the dataset's builds.
    """
    sizes = arrays.numbers(files["rows"])
    new_rows, total = int(sizes.sum()), int(sizes.sum()) + held_rows
    sample = sample.filter(is_sampled(arrays.numbers(sample["hash"]), total))
    new, stored = arrays.numbers(sample["hash"]), (arrays.numbers(each["hash"]) for each in held)
    hashes = np.concatenate([new, *(each[is_sampled(each, total)] for each in stored)])
    places = np.append(sample["file"], np.full(len(hashes) - len(new), _HELD))
    order = np.lexsort((places, hashes))
    hashes, places = hashes[order], places[order]
    is_row, is_new = hashes % 2 == 1, places != _HELD
    partings = ((is_new, [held_rows, new_rows]), (places, [held_rows, *sizes]))
    for (parts, part_sizes), some in product(partings, (is_row, ~is_row)):
        if len(found := _unnatural(hashes[some], parts[some], part_sizes)):
            one, other = places[some][found[0] :][:2]
            break
    else:
        return

    def name(place: int) -> str:
        return inputs.names(files)[np.searchsorted(files["file"], place)]

    def count(place: int) -> str:
        is_repeat = np.isin(hashes, hashes[places == place]) & (places != place)
        rows, share = (is_repeat & is_row & is_new).sum(), sampled_share(total)
        return f"{rows:,}" if share == 1 else f"about {round(rows / share):,}"

    if one == _HELD:
        problem = f"the dataset already holds {count(one)} of the {new_rows:,} new rows"
        problem += f", such as some in {name(other)}"
    else:
        problem = f"{count(one)} rows of {name(one)} are in other new files too"
        problem += f", such as {name(other)}"
    raise _repeated(problem)


def check_examples(held: Manifest, new: Manifest, folder: str) -> None:
    """As `check_rows`, by the shards of a dataset that commit c36f7cf built, and has no sample."""
    old, added = (_stored_hashes(manifest, folder) for manifest in (held, new))
    hashes = np.concatenate([old, added])
    order = np.argsort(hashes, kind="stable")
    if len(_unnatural(hashes[order], order >= len(old), [len(old), len(added)])):
        raise _repeated(
            f"the dataset already holds {np.isin(added, old).sum():,} of the {len(added):,} new "
            "examples that were compared with it"
        )


def _stored_hashes(manifest: Manifest, folder: str) -> np.ndarray:
    """Returns the hashes of the first records of each shard, which are a random sample."""
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    size = sum(shard.bytes for shard in shards)
    share = min(sampled_share(manifest.accounting.written), _SAMPLE_BYTES / size)

    def first_hashes(shard: Shard) -> np.ndarray:
        found, wanted = [np.zeros(0, np.uint64)], math.ceil(shard.examples * share)
        with reading_part(path := f"{folder}/{shard.path}"), storage.open(path) as file:
            for frames in read_records(unpacked(file, compression_of(path)).read, _BLOCK):
                records = arrays.binary(frames.offsets, frames.data)[:wanted]
                found.append(row_hashes({"record": records}, len(records)))
                if not (wanted := wanted - len(records)):
                    break
        return np.concatenate(found)

    return np.concatenate(storage.read_each(first_hashes, shards, folder))


def _repeated(problem: str) -> BuildError:
    return BuildError(
        f"{problem}. They would be stored twice, perhaps in two splits, so nothing was added.\n"
        "Append each new row once, or build the dataset anew with --overwrite. If these are new "
        "rows that only look the same, add them with --allow-repeats."
    )


def _unnatural(hashes: np.ndarray, parts: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Returns the first place of each hash that repeats only between parts, unless by chance.

    The hashes are sorted, and equal ones by their `parts`. `sizes` has the rows of each part.
    """
    runs = arrays.run_bounds(hashes)
    follows_own = np.append(False, parts[1:] == parts[:-1])[: len(parts)]
    follows_own[runs[:-1]] = False
    counts, is_within = np.diff(runs), arrays.lists_with(follows_own, runs)
    is_between = (counts > 1) & ~is_within
    if not is_within.any():  # no row repeats by nature
        return runs[:-1][is_between]
    rows = np.array(sizes, float)
    pairs_within = rows @ (rows - 1)
    odds = _LEEWAY * (rows.sum() * (rows.sum() - 1) - pairs_within) / pairs_within
    rare = (is_between[counts == count] for count in range(2, MOST_REPEATS))
    return runs[:-1][is_between & any(_is_unlikely(each, odds) for each in rare)]


def _is_unlikely(hits: np.ndarray, odds: float) -> bool:
    """Whether so many hits at these odds are rarer than _CHANCE, by Chernoff's bound."""
    chance, share = odds / (1 + odds), hits.sum() / max(len(hits), 1)
    if share <= chance:
        return False
    outcomes = ((share, chance), (1 - share, 1 - chance))
    divergence = sum(seen * math.log(seen / due) for seen, due in outcomes if seen)
    return bool(len(hits) * divergence > -math.log(_CHANCE))
