"""first_fit.py FOLDER LENGTH BINS WORKERS: one shuffled epoch of Grain's first-fit packing.

The pairs of source.txt and target.txt are read into memory before the clock starts, and workers
are started before it too. Prints [seconds, rows, the sum of all tokens, CPU seconds].
The last is of this process alone.
"""

import json
import sys
import time
from pathlib import Path

import grain
import numpy as np
from absl import flags

BATCH, SIDES = 32, ("source", "target")


def main(folder: Path, length: int, bins: int, workers: int) -> None:
    lines = [(folder / f"{side}.txt").read_text().splitlines() for side in SIDES]
    pairs = [
        {side: np.array(line.split(), np.int64) for side, line in zip(SIDES, pair, strict=True)}
        for pair in zip(*lines, strict=True)
    ]
    # Grain advises no threads for a source in memory.
    shuffled = grain.MapDataset.source(pairs).shuffle(0).to_iter_dataset(grain.ReadOptions(0, 0))
    batches = grain.experimental.FirstFitPackIterDataset(
        shuffled, length_struct=dict.fromkeys(SIDES, length), num_packing_bins=bins
    ).batch(BATCH)
    if workers:
        batches = batches.mp_prefetch(grain.MultiprocessingOptions(workers))
    cpu = time.process_time()
    start, rows, total = time.perf_counter(), 0, 0
    for batch in batches:
        if workers and not rows:
            start = time.perf_counter()
        rows += len(batch["source"])
        total += sum(int(batch[side].sum()) for side in SIDES)
    print(json.dumps([time.perf_counter() - start, rows, total, time.process_time() - cpu]))


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
