"""--append on series that are cut into periods."""

import json

import numpy as np
import pandas as pd
import pytest

import tfrecord_io
from beam_jobs import BuildError
from tests.building import Workshop, sampled
from tfrecord_io.__main__ import main


def panel(rng, series):
    """Series that start at different hours, with missing values and short and long gaps."""
    frames = []
    for name in range(series):
        hours = np.setdiff1d(
            np.arange(rng.integers(70 * bool(name) + 1), 110), [57, *range(70, 85)]
        )
        frames.append(pd.DataFrame({"shop": f"s{name}", "hour": hours}))
    rows = pd.concat(frames, ignore_index=True)
    times = pd.Timestamp("2020-12-29") + pd.to_timedelta(rows.hour, "h")
    return rows.assign(
        date=times.dt.strftime("%Y-%m-%d"),
        time=times.dt.strftime("%H:%M"),
        sales=np.where(rng.random(len(rows)) < 0.04, np.nan, rng.integers(99, size=len(rows)) / 2),
        price=rng.integers(5, 9, len(rows)),
        wind=rng.choice(["N", "S"], len(rows)),
        row=[f"row {n}" for n in range(len(rows))],
    )


def by_split(built):
    return {split: sorted(map(repr, built.rows(split))) for split in built.splits}


@pytest.mark.parametrize("seed", sampled(range(40), 0, 1))
def test_a_series_appended_in_random_pieces_gives_the_windows_of_one_build(tmp_path, seed):
    """The one build has the same cut times, since its shares are the first piece's counts."""
    rng, shop = np.random.default_rng(seed), Workshop(tmp_path)
    horizon = int(rng.integers(4) if seed % 4 == 3 else rng.integers(1, 4))
    rows = panel(rng, 1 + 2 * (seed % 2) * bool(horizon))
    options = {
        "window": rng.integers(1, 7),
        "stride": rng.integers(1, 9),
        "horizon": horizon or None,
    }
    options |= {
        "split_by_time": "date,time",
        "sequence_id": "shop",
        "id": "row",
        "drop": "hour,wind",
    }
    if horizon and seed % 3 == 2:
        options |= {
            "one_hot": "wind",
            "future": "wind,price",
            "normalize": "source",
            "drop": "hour",
        }
    options |= [{}, {"where": "hour % 30 != 29"}, {"min_length": 20}, {"max_gap": "1h"}][seed % 4]
    taken = rows[(rows.hour % 30 != 29) | ("where" not in options)]

    def built(part, **more):
        counts = [(taken.hour[taken.index.isin(part.index)] < 30).sum()]
        counts.append(taken.index.isin(part.index).sum() - counts[0])
        shares = {n: f"{c}/{sum(counts)}" for n, c in zip(("train", "test"), counts, strict=True)}
        return shop.build(part.to_csv(index=False), **options, splits=shares, **more)

    grown = built(rows[rows.hour < 50])
    # Each series arrives at its own pace, in pieces of which some are too short for a window.
    ends = {name: np.sort(rng.integers(50, 110, 5)) for name in rows.shop.unique()}
    pieces = [np.searchsorted(ends[s], h) for s, h in zip(rows.shop, rows.hour, strict=True)]
    for _, piece in rows.assign(piece=pieces)[rows.hour >= 50].groupby("piece"):
        text = piece.drop(columns="piece").sample(frac=1, random_state=0).to_csv(index=False)
        grown = shop.build(
            text, append=True, output=grown.folder, chunk_size=int(rng.choice([300, 1 << 20]))
        )
    assert by_split(grown) == by_split(built(rows))
    assert main(["verify", str(grown.folder)]) == 0


def steps(times):
    return [("t", "v"), *((t, t / 2) for t in times)]


OPTIONS = {"window": 3, "horizon": 2, "stride": 4, "split_by_time": "t", "splits": "train=1"}


@pytest.mark.on_beam
def test_steps_that_complete_no_window_wait_for_the_next_append(shop):
    first = shop.build(steps(range(9)), **OPTIONS, log="v")
    waiting = shop.build(steps([9, 10]), append=True, output=first.folder)
    assert waiting.rows() == first.rows()
    assert "not yet enough for a window" in waiting.manifest["additions"][0]["warnings"][0]
    assert len(tfrecord_io.examples(first.folder, "train")) == 2
    grown = shop.build(steps([11, 12]), append=True, output=first.folder)
    assert sorted(grown.column("t")) == [3, 7, 11]


def test_a_day_that_where_leaves_out_is_no_error(shop):
    first = shop.build(steps(range(9)), **OPTIONS, where="v != 4.5")
    assert shop.build(steps([9]), append=True, output=first.folder).rows() == first.rows()


def forget_last_rows(folder):
    """Leaves the dataset as commit c36f7cf would have built it, in that respect."""
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / (name := f"{manifest['settled']}/last-steps.arrow")).unlink()
    del manifest["checksum"], manifest["checksums"][name]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_dataset_with_no_last_rows_says_that_no_window_spans_the_files(shop):
    first = shop.build(steps(range(9)), **OPTIONS)
    forget_last_rows(first.folder)
    grown = shop.build(steps(range(9, 14)), append=True, output=first.folder)
    assert sorted(grown.column("t")) == [3, 7, 12]
    assert "no window spans" in grown.manifest["additions"][0]["warnings"][0]


def test_a_second_step_at_the_last_time_needs_to_be_allowed(shop):
    first = shop.build(steps(range(9)), **OPTIONS)
    with pytest.raises(BuildError, match="really share that time, give --allow-repeats"):
        shop.build(steps([8, 9, 10, 11]), append=True, output=first.folder)
    grown = shop.build(steps([8, 9, 10, 11]), append=True, output=first.folder, allow_repeats=True)
    assert sorted(grown.column("source"))[-1] == [[4], [4], [4.5]]


def test_a_function_that_needs_earlier_steps_is_not_given_a_piece(shop):
    def with_mean(rows):
        return rows.to_pandas().assign(mean=lambda frame: frame.v.rolling(3, 1).mean())

    def doubled(rows):
        return rows.to_pandas().assign(twice=lambda frame: frame.v * 2)

    first = shop.build(steps(range(9)), **OPTIONS, map=with_mean)
    with pytest.raises(BuildError, match="can't pass it the earlier rows"):
        shop.build(steps([9]), append=True, output=first.folder, map=with_mean)
    first = shop.build(steps(range(9)), **OPTIONS, map=doubled)
    grown = shop.build(steps(range(9, 13)), append=True, output=first.folder, map=doubled)
    assert max(grown.column("source")) == [[4, 8], [4.5, 9], [5, 10]]
