"""`load` and `distribute`: a stored split as a `tf.data.Dataset`. docs/loader.md is the manual."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.loading.checks import invalid
from tfrecord_io.loading.options import (
    ClassName,
    Contents,
    LabelMix,
    Order,
    PadTo,
    PadValue,
    Side,
    group_arguments,
)
from tfrecord_io.loading.plan import EpochPlan, plan_epoch
from tfrecord_io.streaming.batches import record_batches
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.shards import Dataset, check_sizes, record_bytes

#: Batches being parsed, and batches ready. Fixed, so that memory doesn't grow with the machine.
_PARSED_AT_ONCE = 4
_PREFETCHED = 2


def load(
    path: PathLike,
    split: str | None = None,
    *,
    features: str | Sequence[str] | None = None,
    supervised: bool = True,
    batch_size: int = 32,
    drop_remainder: bool = False,
    repeat: bool = False,
    shuffle: bool | None = None,
    seed: int = 0,
    padding: Side = "post",
    truncating: Side = "post",
    max_length: int | Mapping[str, int] | None = None,
    pad_value: PadValue | Mapping[str, PadValue] = 0,
    pad_to: PadTo = "longest",
    one_hot: bool = False,
    teacher_forcing: bool = False,
    sample_weight: bool = False,
    labels: ClassName | Sequence[ClassName] | None = None,
    label_mix: LabelMix = None,
    bucket_by_length: bool = False,
    num_hosts: int = 1,
    host_index: int = 0,
    start_step: int = 0,
    device: str | None = None,
) -> Dataset:
    """Batches of `(x, y)` from one split of the dataset in `path`; by default the training split.

    Args:
        features: A name gives that tensor as `x`; a list gives a dict. A sequence also offers
            `NAME_length` and `NAME_mask`.
        supervised: False gives one flat dict of everything stored.
        repeat: Never end. `steps_per_epoch` gives the length of a pass.
        shuffle: By default, on for the training split. Each pass has a new order, set by `seed`.
        padding, truncating: "pre" or "post".
        max_length, pad_value: One for every sequence, or a dict by feature.
        pad_to: "longest" in the batch, "max_length", or None for ragged tensors.
        teacher_forcing: Gives `((x, target[:-1]), target[1:])`.
        sample_weight: Adds the target's mask as a third element.
        labels, label_mix: In a by-label dataset, the class names to read and their mix: "equal",
            or weights by name.
        bucket_by_length: Put examples of similar length in a batch.
        num_hosts, host_index: Give each host its own examples, and the same number of full batches.
        start_step: With `repeat`, go on from this batch of the run.
        device: Prefetch onto this device, such as "GPU:0".

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged.
    """
    arguments = {name: value for name, value in locals().items() if name not in ("path", "split")}
    target = None if device is None else _find_device(device)
    dataset = _dataset(path, split, *group_arguments(arguments))
    return dataset if target is None else _on_device(dataset, target)


def distribute(
    strategy: tf.distribute.Strategy, path: PathLike, split: str | None = None, **arguments: Any
) -> tf.distribute.DistributedDataset:
    """`load` for a strategy. `batch_size` is that of a step over all replicas, and each is full."""
    for option in ("num_hosts", "host_index", "device"):
        if option in arguments:
            raise invalid(option, arguments[option], "The strategy decides it; leave it out.")
    contents, order = group_arguments(arguments)
    replicas = strategy.num_replicas_in_sync
    if order.batch_size % replicas:
        advice = f"Give a multiple of the {replicas} replicas."
        raise invalid("batch_size", order.batch_size, advice)

    def for_host(context: tf.distribute.InputContext) -> Dataset:
        hosts = context.num_input_pipelines
        own = replace(
            order,
            batch_size=order.batch_size // hosts,
            drop_remainder=True,
            num_hosts=hosts,
            host_index=context.input_pipeline_id,
        )
        return _dataset(path, split, contents, own, replicas // hosts)

    return strategy.distribute_datasets_from_function(for_host)


# No function of the loader needs AutoGraph, which would take most of its start-up time.
@tf.autograph.experimental.do_not_convert
def _dataset(
    path: PathLike, split: str | None, contents: Contents, order: Order, replicas: int = 1
) -> Dataset:
    manifest = read_manifest(path)
    plan = plan_epoch(path, manifest, split, order)
    parser = Parser(manifest, contents)
    if order.bucket_by_length and not parser.padded:
        advice = "It needs a sequence, and these elements have none."
        raise invalid("bucket_by_length", True, advice)
    check_sizes(plan.shards)
    plan = replace(plan, record_bytes=record_bytes(plan))
    _say_what_is_left_out(plan)
    size = order.batch_size if order.full_batches_only else None

    def parse(pool: tf.Tensor, picks: tf.Tensor) -> Any:
        return parser.elements(tf.gather(pool, tf.ensure_shape(picks, [size])))

    batches = record_batches(plan, parser).map(parse, _PARSED_AT_ONCE, deterministic=True)
    if replicas > 1:
        batches = _divided(batches, replicas, order.batch_size // replicas)
    length = tf.data.INFINITE_CARDINALITY if order.repeat else plan.steps * replicas
    batches = batches.apply(tf.data.experimental.assert_cardinality(length))
    return batches.prefetch(_PREFETCHED * replicas).with_options(_options(order))


def _divided(batches: Dataset, parts: int, size: int) -> Dataset:
    """Each batch cut into `parts`, padded alike as Keras needs. `rebatch` can't cut ragged."""

    def part(start: tf.Tensor, batch: Any) -> Any:
        rows = start + tf.range(size, dtype=tf.int64)
        return tf.nest.map_structure(lambda t: tf.gather(t, tf.ensure_shape(rows, [size])), batch)

    # The zip keeps `flat_map` from unpacking an element that is a tuple.
    copies = Dataset.zip((batches,)).flat_map(lambda b: Dataset.from_tensors(b).repeat(parts))
    return Dataset.zip(Dataset.range(0, parts * size, size).repeat(), copies).map(part)


def _options(order: Order) -> tf.data.Options:
    options = tf.data.Options()
    # The autotuner times every record at every stage, which doubles the cost of reading.
    options.autotune.enabled = False
    # Only an iterator that is asked for a batch may count as a pass.
    options.experimental_warm_start = False
    # A strategy can't divide these shards by file, and must not divide a host's share again.
    policy = tf.data.experimental.AutoShardPolicy["DATA" if order.num_hosts == 1 else "OFF"]
    options.experimental_distribute.auto_shard_policy = policy
    return options


def _say_what_is_left_out(plan: EpochPlan) -> None:
    order = plan.order
    if order.num_hosts > 1 and plan.left_out and not order.label_mix:
        print(
            f"tfrecord_io: each of {order.num_hosts} hosts takes {plan.steps} batches of "
            f"{order.batch_size}. That leaves out {plan.left_out} of {plan.examples} examples, "
            "different ones from pass to pass.",
            file=sys.stderr,
        )


def _find_device(device: str) -> str:
    """The full name of a device that is given as "GPU", "gpu:1" or "/device:GPU:1"."""
    present = {d.name.rpartition("device:")[2]: d.name for d in tf.config.list_logical_devices()}
    kind, _, index = str(device).upper().rpartition("DEVICE:")[2].lstrip("/").partition(":")
    if (name := f"{kind}:{index or 0}") not in present:
        raise invalid("device", device, f"TensorFlow finds only {', '.join(present)} here.")
    return f"/device:{name}"


def _on_device(dataset: Dataset, device: str) -> Dataset:
    placed = dataset.apply(tf.data.experimental.prefetch_to_device(device, _PREFETCHED))
    # The copy hides the length, and assert_cardinality can't run on a GPU to state it again.
    # `len` and Keras both ask this method.
    placed.cardinality = dataset.cardinality
    return placed
