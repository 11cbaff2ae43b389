"""Makes a dataset's profile, which the terminal, the page and `--json` all show."""

import json
from dataclasses import asdict, dataclass

from tfrecord_io.dataset_info import info
from tfrecord_io.inspect.tables import example_noun
from tfrecord_io.manifest import Manifest
from tfrecord_io.profile import previews
from tfrecord_io.profile.encodings import channel_count, read_encodings
from tfrecord_io.profile.findings import KINDS, Checks, Finding
from tfrecord_io.profile.previews import Preview
from tfrecord_io.profile.sample import Progress, Sample, read_sample
from tfrecord_io.profile.statistics import Description, describe
from tfrecord_io.profile.times import first_and_last
from tfrecord_io.profile.variables import Variable, variables


@dataclass(frozen=True)
class Coverage:
    """How much of a split was read, and the groups and times of those examples."""

    examples: int
    read: int
    also_in_training: int | None
    groups: int | None
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True)
class Profile:
    findings: list[Finding]
    examples_are: str  # such as "rows" or "windows"
    training_split: str
    splits: dict[str, Coverage]
    features: list[Description]
    examples: list[Preview]

    def to_json(self) -> str:
        content = asdict(self)
        for example in content["examples"]:
            del example["row"]
        return json.dumps(content, indent=1, allow_nan=False) + "\n"


def make_profile(folder: str, manifest: Manifest, progress: Progress) -> Profile:
    """Reads the shards, or a sample of a large split. Raises DatasetError for a damaged file."""
    encodings, vocabularies = read_encodings(folder, manifest), info(folder).vocabularies
    if label := manifest.label:
        vocabularies |= {name: list(label.classes) for name in (label.feature, label.steps) if name}
    sample = read_sample(folder, manifest, progress)
    checks, examples = Checks(sample), previews.choose(sample)
    findings: dict[str, Finding] = {}  # one for a channel that is both forecast and an input
    described: list[Description] = []
    channels = sum(map(channel_count, manifest.features.values()))
    for name in manifest.features:
        for variable in variables(sample, name, encodings.get(name), vocabularies.get(name)):
            progress("Describing features", len(described), channels)
            described.append(describe(variable, sample, _filled(variable, manifest)))
            for finding in checks.findings(variable, described[-1]):
                findings.setdefault(finding.feature, finding)
            previews.add(examples, variable, sample)
    return Profile(
        findings=sorted(findings.values(), key=lambda each: KINDS.index(each.kind)),
        examples_are=example_noun(manifest),
        training_split=manifest.training_split,
        splits={name: _coverage(sample, name) for name in manifest.splits},
        features=described,
        examples=[each for each in examples if each.texts or each.series],
    )


def _filled(variable: Variable, manifest: Manifest) -> int | None:
    if "fill_missing" in manifest.options and not manifest.filled:  # as in an older dataset
        return None
    counts = manifest.filled.get(variable.feature, {})
    return (
        sum(counts.values()) if variable.name == variable.feature else counts.get(variable.name, 0)
    )


def _coverage(sample: Sample, name: str) -> Coverage:
    split = sample.manifest.splits[name]
    first, last = first_and_last(sample, name) or (None, None)
    groups = sample.distinct(name, "group")
    return Coverage(split.examples, sample.size(name), split.also_in_training, groups, first, last)
