"""Moves elements between workers."""

from collections.abc import Iterator
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam import PCollection

from beam_jobs.partitioning.shuffle import Block, Blocks
from beam_jobs.stages.stage import Stage
from beam_jobs.tasks import shuffle

T = TypeVar("T")

_RELAY = "relay"


class Redistribute(Stage):
    """Redistributes elements among a cluster's workers. A local build doesn't need this."""

    def expand(self, elements: PCollection[T]) -> PCollection[T]:
        return elements if self.job.workers else elements | beam.Reshuffle()


class GroupBlocks(Stage):
    """Groups blocks by destination, going through a relay for the blocks that need one."""

    def expand(self, blocks: PCollection[Block]) -> PCollection[Blocks]:
        sent = blocks | "Address" >> beam.FlatMap(_address).with_outputs(_RELAY, main="main")
        pools = sent[_RELAY] | "ToRelay" >> beam.GroupByKey()
        relayed = pools | "Relay" >> self.parallel(shuffle.relay)
        return (sent.main, relayed) | beam.Flatten() | "ToDestination" >> beam.GroupByKey()


def _address(block: Block) -> Iterator[Any]:
    keyed = block.key, block
    yield beam.pvalue.TaggedOutput(_RELAY, keyed) if block.is_for_relay else keyed
