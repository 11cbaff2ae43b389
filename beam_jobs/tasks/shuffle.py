"""Relays blocks in a shuffle with many destinations."""

from collections.abc import Iterator

from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.tasks.job import Job


def relay(job: Job, pool: Blocks) -> Iterator[tuple[int, Block]]:
    return ((block.key, block) for block in job.shuffle.relay(pool[1]))
