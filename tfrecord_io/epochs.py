"""`steps_per_epoch`, for either loader. It imports no TensorFlow."""

from typing import Unpack

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.epoch_plan import check_steps, choose_split, label_weights, plan_epoch
from tfrecord_io.loading.options import LoadArguments, group_arguments


def steps_per_epoch(
    path: PathLike, split: str | None = None, **arguments: Unpack[LoadArguments]
) -> int:
    """Returns the number of batches in one epoch of `load(path, split, **arguments)`.

    Use it with `repeat=True`, where the dataset has no length. It needs no TensorFlow.

    Args:
        path: The dataset's folder, which was the build's `--output`.
        split: The name of a split, such as "validation". The default is the training split.
        **arguments: The same keywords that you pass to `load`.
    """
    contents, order = group_arguments(arguments)
    if order.is_planned:
        from tfrecord_io.indexed.series import SplitSource  # imports Numba

        source = SplitSource.of(path, split, contents, order, arguments.get("cache"))
        return source.open(order.num_hosts).steps
    manifest = read_manifest(path, client=bool(arguments.get("indexed")))
    if not (arguments.get("indexed") and order.label_option and manifest.shard_layout == "mixed"):
        return plan_epoch(path, manifest, split, order).steps
    name, order = choose_split(manifest, split, order)
    counts = manifest.splits[name].label_counts
    if not manifest.has_single_labels:
        advice = "The manifest counts single labels only. Use len(tfrecord_io.batches(...))."
        raise invalid("labels", order.labels, advice)
    chosen = label_weights({label: count for label, count in counts.items() if count}, order)
    check_steps(order, name, examples := sum(counts[label] for label in chosen))
    return order.steps(examples)
