"""What a training script needs to know about a dataset before it reads one."""

from dataclasses import dataclass, field

from tfrecord_io.dataset_files import PathLike, check_files, join, read_manifest, read_vocabulary
from tfrecord_io.manifest import Manifest, Split
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class DatasetInfo:
    """A description of a dataset, as `tfrecord_io.info` returns it.

    Attributes:
        features: The type, shape and role of each stored feature, by name.
        splits: The number of examples, label counts and shards of each split, by name.
        classes: The class names. `classes[i]` is the name of label index `i`.
        class_weights: A loss weight for each label index, which gives every class the same total
            weight in the training split. Keras takes this dict as `class_weight`.
        vocabularies: The tokens of each feature of ids. `vocabularies[name][i]` is token `i`.
        manifest: Everything that the dataset's `manifest.json` holds.
    """

    features: dict[str, Feature]
    splits: dict[str, Split]
    classes: list[str]
    class_weights: dict[int, float]
    vocabularies: dict[str, list[str]] = field(repr=False)
    manifest: Manifest = field(repr=False)

    def _repr_html_(self) -> str | None:
        return self.manifest._repr_html_()


def info(path: PathLike) -> DatasetInfo:
    """Returns a dataset's features, splits, classes, class weights and vocabularies.

    It reads no examples, so it is fast for a dataset of any size.

    Args:
        path: The dataset's folder, which was the build's `--output`.

    Raises:
        DatasetError: The dataset is missing or damaged.
    """
    manifest = read_manifest(path, client=True)
    check_files(path, manifest, *manifest.vocabularies.values())
    classes = list(manifest.label.classes) if manifest.label else []
    return DatasetInfo(
        features=manifest.features,
        splits=manifest.splits,
        classes=classes,
        class_weights=_class_weights(classes, manifest.splits[manifest.training_split]),
        vocabularies={n: read_vocabulary(join(path, f)) for n, f in manifest.vocabularies.items()},
        manifest=manifest,
    )


def _class_weights(classes: list[str], split: Split) -> dict[int, float]:
    """Returns weights that give each class the same total and average 1.

    An absent class gets 1. If each step has a class, steps are counted instead of examples.
    """
    found = split.step_counts or split.label_counts
    counts = {name: count for name, count in found.items() if count}
    share = sum(counts.values()) / max(len(counts), 1)
    return {i: share / counts[name] if name in counts else 1.0 for i, name in enumerate(classes)}
