"""`load` and `distribute`: a stored split as a `tf.data.Dataset`. docs/loader.md is the manual."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, Signature, signature
from typing import Any, Unpack

import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.loading.checks import check_choice, invalid
from tfrecord_io.loading.epoch_plan import EpochPlan, plan_epoch, say_what_is_left_out
from tfrecord_io.loading.limits import cores
from tfrecord_io.loading.options import (
    ARGUMENTS,
    Contents,
    Order,
    SharedArguments,
    group_arguments,
)
from tfrecord_io.streaming.batches import Passes, record_batches
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.stretches import Dataset, check_sizes, record_bytes

#: Batches being parsed: one for each core, within these bounds and about so many bytes of records.
_FEWEST_PARSED, _MOST_PARSED = 4, 32
_PARSED_BYTES = 128 * 2**20
_PREFETCHED = 2


class Arguments(SharedArguments, total=False):
    """The keywords of `load`, as editors and type checkers see them."""

    num_hosts: int
    host_index: int
    device: str | None
    indexed: bool
    cache: PathLike | None


def load(path: PathLike, split: str | None = None, **arguments: Unpack[Arguments]) -> Dataset:
    """Returns batches of `(x, y)` from one split of a dataset; by default the training split.

    A dataset that was built with --weight gives `(x, y, weight)`.

    Args:
        features: A name gives that tensor as `x`; a list gives a dict. A sequence also offers
            `NAME_length` and `NAME_mask`.
        supervised: False gives one flat dict of everything stored.
        repeat: Never end. `steps_per_epoch` gives the length of a pass.
        shuffle: By default, on for the training split. Each pass has a new order, set by `seed`.
        padding, truncating: "pre" or "post".
        max_length, pad_value: One for every sequence, or a dict by feature.
        pad_to: "longest" in the batch, "max_length", or None for ragged tensors.
        teacher_forcing: Gives `((x, target[:-1]), target[1:])`; of a lone sequence,
            `(x[:-1], x[1:])`.
        sample_weight: Adds the target's mask as a third element, times any weight.
        labels, label_mix: In a by-label dataset, the class names to read and their mix: "equal",
            or weights by name.
        bucket_by_length: Put examples of similar length in a batch.
        num_hosts, host_index: Give each host its own examples, in the same number of batches.
        start_step: With `repeat`, go on from this batch of the run.
        device: Prefetch onto this device, such as "GPU:0".
        initial_epoch: The first iteration is that pass of an unbroken run.
        pad_last_batch: Every example once, in full batches. A last element weighs filler with 0.
        decode: By feature, a TensorFlow function to apply to each example before padding.
        pad_to_multiple_of: Round the padded length up, though never past `max_length`.
        start_id: With `teacher_forcing`, put this before the target.
        keep_last: Truncating keeps a sequence's last step.
        ignore_value: With `sample_weight`, steps of `y` that hold this get weight 0.
        indexed, cache: The batches of `tfrecord_io.batches`, which shuffles the whole split.
        pack: Put several examples in each row of this length; or a dict by feature. It is indexed.
        max_tokens: Batches of similar lengths, with rows x length at most this. It is indexed.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged.
    """
    signature(load).bind(path, split, **arguments)  # an unknown keyword is Python's own TypeError
    target = None if (device := arguments.get("device")) is None else _find_device(device)
    dataset = _dataset(path, split, *group_arguments(arguments), arguments)
    return dataset if target is None else _on_device(dataset, target)


# `help` and a notebook's completion list each argument from this, with its default.
load.__signature__ = Signature(  # type: ignore[attr-defined]
    [*signature(load).parameters.values()][:-1]
    + [Parameter(name, Parameter.KEYWORD_ONLY, default=each) for name, each in ARGUMENTS.items()]
)


def distribute(
    strategy: tf.distribute.Strategy, path: PathLike, split: str | None = None, **arguments: Any
) -> tf.distribute.DistributedDataset:
    """`load` for a strategy. `batch_size` is that of a step over all replicas."""
    for option in ("num_hosts", "host_index", "device"):
        if option in arguments:
            raise invalid(option, arguments[option], "The strategy decides it; leave it out.")
    contents, order = group_arguments(arguments)
    replicas = strategy.num_replicas_in_sync
    if order.max_tokens and replicas > 1:
        advice = "Replicas divide a batch equally, and its rows vary. Use pack, or `load` on each."
        raise invalid("max_tokens", order.max_tokens, advice)
    if order.batch_size % replicas:
        advice = f"Give a multiple of the {replicas} replicas."
        raise invalid("batch_size", order.batch_size, advice)

    def for_host(context: tf.distribute.InputContext) -> Dataset:
        hosts = context.num_input_pipelines
        own = replace(
            order,
            batch_size=order.batch_size // hosts,
            replicas=replicas // hosts,
            num_hosts=hosts,
            host_index=context.input_pipeline_id,
        )
        return _dataset(path, split, contents, own, arguments)

    return strategy.distribute_datasets_from_function(for_host)


# The loader's own functions need no AutoGraph, which would take most of its start-up time.
@tf.autograph.experimental.do_not_convert
def _dataset(
    path: PathLike,
    split: str | None,
    contents: Contents,
    order: Order,
    arguments: Mapping[str, Any],
) -> Dataset:
    indexed, cache = arguments.get("indexed", False), arguments.get("cache")
    check_choice("indexed", indexed, (True, False))
    if indexed or order.is_planned:
        from tfrecord_io.indexed.series import SplitSource  # imports Numba
        from tfrecord_io.streaming.indexed_batches import IndexedBatches

        source = IndexedBatches(SplitSource.of(path, split, contents, order, cache))
        order, steps = source.series.order, source.series.steps
        batches = source.dataset(min(cores(), _MOST_PARSED), passes := Passes(order, steps))
        source.series.say_what_is_lost()
    else:
        if cache is not None:
            raise invalid("cache", cache, "It needs indexed=True.")
        manifest = read_manifest(path)
        plan = plan_epoch(path, manifest, split, order)
        order, steps, parser = plan.order, plan.steps, Parser(manifest, contents, order)
        batches = _streamed(plan, parser, passes := Passes(order, steps))
        say_what_is_left_out(order, plan.examples)
    if (replicas := order.replicas or 1) > 1:
        batches = _divided(batches, replicas, order.rows and order.rows // replicas)
    batches = passes.counted(batches.prefetch(_PREFETCHED * replicas))
    length = tf.data.INFINITE_CARDINALITY if order.repeat else steps * replicas
    batches = batches.apply(tf.data.experimental.assert_cardinality(length))
    return batches.with_options(_options(order))


def _streamed(plan: EpochPlan, parser: Parser, passes: Passes) -> Dataset:
    check_sizes(plan.shards)
    plan = replace(plan, record_bytes=record_bytes(plan))
    order, size = plan.order, plan.order.rows

    def parse(pool: tf.Tensor, picks: tf.Tensor) -> Any:
        is_real = None
        if order.pad_last_batch:
            rows, real = tf.range(size), tf.size(picks)
            is_real = rows < real
            picks = tf.gather(tf.concat([picks, [0]], 0), rows % tf.maximum(real, 1))
        # The shape follows from the arguments alone, so that every split has the same spec.
        picks = tf.raw_ops.PlaceholderWithDefault(input=picks, shape=[size])
        return parser.parse(tf.gather(pool, picks), is_real)

    fitting = _PARSED_BYTES // (plan.record_bytes * order.batch_size)
    at_once = max(_FEWEST_PARSED, min(cores(), _MOST_PARSED, fitting))
    return record_batches(plan, parser, passes).map(parse, at_once, deterministic=True)


def _divided(batches: Dataset, parts: int, size: int | None) -> Dataset:
    """Cuts each batch into `parts`, padded alike as Keras needs. `rebatch` can't cut ragged."""

    def part(number: tf.Tensor, batch: Any) -> Any:
        first = tf.nest.flatten(batch)[0]
        count = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
        count = tf.cast(count, tf.int64)
        rows = tf.range(number * count // parts, (number + 1) * count // parts)
        return tf.nest.map_structure(lambda t: tf.gather(t, tf.ensure_shape(rows, [size])), batch)

    # The zip keeps `flat_map` from unpacking an element that is a tuple.
    copies = Dataset.zip((batches,)).flat_map(lambda b: Dataset.from_tensors(b).repeat(parts))
    return Dataset.zip(Dataset.range(parts).repeat(), copies).map(part)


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


def _find_device(device: str) -> str:
    """Returns the full name of a device that is given as "GPU", "gpu:1" or "/device:GPU:1"."""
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
