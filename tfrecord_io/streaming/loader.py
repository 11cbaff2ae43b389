"""`load` and `distribute`: a stored split as a `tf.data.Dataset`. docs/loader.md is the manual."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, Unpack

import tensorflow as tf

from tfrecord_io.dataset_files import PathLike, read_manifest
from tfrecord_io.loading.checks import check_choice, invalid
from tfrecord_io.loading.epoch_plan import EpochPlan, plan_epoch, say_what_is_left_out
from tfrecord_io.loading.limits import cores
from tfrecord_io.loading.options import (
    ARGUMENTS,
    Contents,
    LoadArguments,
    Order,
    TensorFlowArguments,
    group_arguments,
    show_keywords,
)
from tfrecord_io.streaming.batches import Passes, record_batches
from tfrecord_io.streaming.elements import Parser
from tfrecord_io.streaming.stretches import Dataset, check_sizes, record_bytes

#: Batches being parsed: one for each core, within these bounds and about so many bytes of records.
_FEWEST_PARSED, _MOST_PARSED = 4, 32
_PARSED_BYTES = 128 * 2**20
_PREFETCHED = 2


def load(path: PathLike, split: str | None = None, **arguments: Unpack[LoadArguments]) -> Dataset:
    """Returns one split of a dataset as a `tf.data.Dataset` of batches.

    A batch is `(x, y)`, or `(x, y, weight)` if the dataset was built with --weight. Each iteration
    is the next epoch.

    Args:
        path: The dataset's folder, which was the build's `--output`.
        split: The name of a split, such as "validation". The default is the training split.
        features: The features in `x`. One name gives a tensor, and a list gives a dict. Each
            sequence also offers `NAME_length` and `NAME_mask`.
        supervised: False gives one flat dict of all stored features, instead of `(x, y)`.
        one_hot: Gives the label as a one-hot vector, instead of a class index.
        batch_size: The number of examples in a batch on one host. The default is 32.
        drop_remainder: Drops an epoch's last batch if it is short.
        pad_last_batch: Fills the last batch with copies of real rows, and adds a weight that is
            0 for those copies.
        shuffle: Whether each epoch has a new order. By default only the training split does.
        seed: Decides the order of every epoch.
        repeat: Repeats forever. `steps_per_epoch` returns the length of an epoch.
        padding, truncating: The side on which to pad and to cut: "post" (the default) or "pre".
        max_length: Truncates longer sequences. One length, or a dict by feature.
        pad_value: The value to pad with, or a dict by feature such as `{"target": -100}`.
        pad_to: "longest" in the batch (the default), "max_length", or None for ragged tensors.
        pad_to_multiple_of: Rounds the padded length up, but never past `max_length`.
        keep_last: Keeps a sequence's last step, such as an end token, when truncating.
        teacher_forcing: Gives `((x, target[:-1]), target[1:])`. If no target is a sequence, it
            gives `(x[:-1], x[1:])`.
        start_id: With `teacher_forcing`, the token to put before the target.
        sample_weight: Adds a weight for each step of `y`, which is 0 at the padding.
        ignore_value: With `sample_weight`, steps of `y` that hold this value also get weight 0.
        labels: The names of the classes to load. This and `label_mix` need `indexed=True`, or a
            dataset that was built with `--shard-layout by-label`.
        label_mix: The proportions of the classes: "equal", or a dict of weights by class name.
        bucket_by_length: Puts examples of similar length in the same batch.
        pack: Packs several examples into each row. One row length, or a dict by feature.
        max_tokens: Replaces `batch_size`. Batches have examples of similar length, and
            rows x length is at most this number.
        initial_epoch: The epoch to start from, when resuming.
        start_step: With `repeat`, the number of batches that are already done, when resuming.
        decode: A dict from feature name to a TensorFlow function, which is applied to each
            example's value before padding. Use it for images and audio.
        num_hosts, host_index: Divides the examples among hosts, and gives this host's share.
        device: Prefetches batches onto this device, such as "GPU:0".
        indexed: Uses the loader behind `batches`, which shuffles the whole split and needs Numba.
            `pack` and `max_tokens` always use that loader.
        cache: A local folder into which the indexed loader copies gzipped or remote shards.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged.
    """
    signature(load).bind(path, split, **arguments)  # an unknown keyword is Python's own TypeError
    target = None if (device := arguments.get("device")) is None else _find_device(device)
    dataset = _dataset(path, split, *group_arguments(arguments), arguments)
    return dataset if target is None else _on_device(dataset, target)


show_keywords(load, ARGUMENTS)


def distribute(
    strategy: tf.distribute.Strategy,
    path: PathLike,
    split: str | None = None,
    **arguments: Unpack[TensorFlowArguments],
) -> tf.distribute.DistributedDataset:
    """Returns one split of a dataset as batches that are divided among a strategy's replicas.

    Args:
        strategy: The `tf.distribute.Strategy` that the model runs under.
        path: The dataset's folder, which was the build's `--output`.
        split: The name of a split, such as "validation". The default is the training split.
        **arguments: The keywords of `load`, except `num_hosts`, `host_index` and `device`. Here
            `batch_size` is the total for one step, over all replicas.

    Raises:
        ValueError: An argument is wrong, or doesn't suit the dataset.
        DatasetError: The dataset is missing or damaged.
    """
    for option in ("num_hosts", "host_index", "device"):
        if option in arguments:
            raise invalid(option, arguments.get(option), "The strategy decides it; leave it out.")
    contents, order = group_arguments(arguments)
    replicas = strategy.num_replicas_in_sync
    if order.max_tokens and replicas > 1:
        advice = (
            "Replicas divide a batch equally, but max_tokens varies the number of rows. Use pack, "
            "or call `load` on each replica."
        )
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
