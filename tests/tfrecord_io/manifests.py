"""A manifest with something in every part that the summary and the report show."""

from tfrecord_io.manifest import Accounting, Label, Lengths, Manifest, Shard, Split
from tfrecord_io.schema import Feature

AWKWARD = ["$x^$", "<script>alert(1)</script>", "[bold]a[/red]", ":smile:", "\x1b[2J", "猫"]


def manifest_of(counts, shard_bytes=2000):
    """`counts` is the training split before it was oversampled. The test split has 7 of each."""
    most = max(counts.values())
    train, test = most * len(counts), 7 * len(counts)
    shards = tuple(Shard(f"s{n}", (train + n) // 2, shard_bytes, 0) for n in range(2))
    read = sum(counts.values()) + test + 5
    return Manifest(
        features={
            "sequence": Feature("float32", (None, 2), channels=("pitch", "roll")),
            "y": Feature("int64", role="label"),
        },
        splits={
            "train": Split(train, shards, dict.fromkeys(counts, most), counts),
            "test": Split(test, (Shard("t", test, shard_bytes, 0),), dict.fromkeys(counts, 7)),
            "empty": Split(0, ()),
        },
        training_split="train",
        accounting=Accounting(read, 3, 2, 0, train - sum(counts.values()), train + test),
        label=Label("y", tuple(counts)),
        lengths={"sequence": Lengths(4, 6, 11, 12, (4, 7, 10, 13), (train, test - 2, 2))},
        missing={"sequence": 1234},
        filtered_by={"--where": 2},
        rejected_by={"not a number": 3},
        warnings=("Label <b>x</b> is rare.",),
    )
