"""The fitted vocabularies and statistics, as plain files beside the saved graph."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_jobs.messages import listed
from beam_jobs.options.spec import RESERVED_TOKENS
from beam_jobs.transform.plan import MEAN, FeatureTransform, blocks
from beam_jobs.transform.statistics import Moments
from tfrecord_io import storage

Statistics = dict[str, dict[str, list[Any]]]  # by feature: count, mean and variance, by channel


@dataclass(frozen=True)
class Artifacts:
    """Writes and reads them. They are numbered, since a feature's name may not suit a path."""

    folder: str  # the transform's own
    relative: str  # the same, as the manifest gives it
    scratch: str
    transforms: Mapping[str, FeatureTransform]

    def write(self, name: str, content: bytes) -> str:
        """Adds a file to the transform's folder, and returns its path for the manifest."""
        storage.write_bytes(f"{self.folder}/{name}", content)
        return f"{self.relative}/{name}"

    def write_vocabulary(self, number: int, tokens: list[bytes]) -> str:
        texts = [token.decode(errors="surrogateescape") for token in tokens]
        return self.write(_vocabulary_name(number), json.dumps(texts, indent=0).encode())

    def keep_tokens(self, feature: str, tokens: list[bytes]) -> None:
        self.write_vocabulary(self._number(feature), [*RESERVED_TOKENS, *tokens])

    def keep_moments(self, block: str, moments: Moments) -> None:
        """`block` is the first feature of those whose channels `moments` has side by side."""
        columns = {"count": moments.count, "mean": moments.mean, "variance": moments.variance}
        content = json.dumps({key: column.tolist() for key, column in columns.items()})
        storage.write_bytes(self._moments_path(block), content.encode())

    def vocabularies(self) -> dict[str, str]:
        return {
            name: f"{self.relative}/{_vocabulary_name(number)}"
            for number, (name, transform) in enumerate(self.transforms.items())
            if transform.has_vocabulary
        }

    def statistics(self) -> Statistics:
        found: Statistics = {}
        for block in blocks(self.transforms):
            if not any(any(each.scaled) or MEAN in each.fills for each in block.values()):
                continue
            kept = json.loads(storage.read_bytes(self._moments_path(next(iter(block)))))
            parted = {key: np.split(np.array(column), len(block)) for key, column in kept.items()}
            for index, name in enumerate(block):
                found[name] = {key: parts[index].tolist() for key, parts in parted.items()}
        return found

    def warnings(self, statistics: Statistics) -> Iterator[str]:
        empty, constant = [], []
        for name, found in statistics.items():
            each = self.transforms[name]
            for index, (is_scaled, fill) in enumerate(zip(each.scaled, each.fills, strict=True)):
                shown = name if len(each.scaled) == 1 else f"{name}[{index}]"
                shown = each.raw.channels[index] if each.raw.channels else shown
                if not found["count"][index]:
                    empty += [shown] if is_scaled or fill == MEAN else []
                elif is_scaled and not found["variance"][index]:
                    constant.append(shown)
        if empty:
            yield f"the training split has no value of {listed(empty)}, so its mean is taken as 0."
        if constant:
            yield (
                f"the training split has only one value of {listed(constant)}, so it is centred "
                "and not scaled."
            )

    def _number(self, feature: str) -> int:
        return list(self.transforms).index(feature)

    def _moments_path(self, block: str) -> str:
        return f"{self.scratch}/moments-{self._number(block)}"


def _vocabulary_name(number: int) -> str:
    return f"vocabulary-{number}.json"
