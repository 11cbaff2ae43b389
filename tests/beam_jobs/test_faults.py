"""Promise 6: whatever goes wrong, there is no dataset, or a whole one."""

import shutil
import signal
from dataclasses import replace

import pytest

from beam_jobs import BuildError, UsageError, build_dataset
from beam_jobs.output.shards import ShardWriter
from tests import sabotage
from tests.building import Built, labelled, sampled


@pytest.fixture
def output(shop):
    """A folder with a dataset of 5 examples."""
    return shop.build_whole(labelled({"a": 5}), label="y").folder


@pytest.fixture
def start(shop, output):
    """Starts a build of 200 examples into that folder."""
    flags = ["--input", shop.file(labelled({"a": 150, "b": 50}), "new.csv"), "--output", output]
    flags += ["--label=y", "--overwrite", "--chunk-size=400", "--num-shards=2"]
    return lambda *fault, more=(): sabotage.Build(shop.folder, [*flags, *more], *fault)


def ids(output):
    return sorted(Built(output).column("id"))


def leftovers(output):
    """Every file and folder that is not the dataset's own."""
    shards = Built(output).paths()
    folder = shards[0].parent
    own = {*shards, folder, folder / ".build", folder / ".manifest", output / "manifest.json"}
    own |= {shard.with_name(f"{shard.name}.index") for shard in shards}
    own |= {folder / "settled", *folder.glob("settled/*")}
    return set(output.rglob("*")) - own


@pytest.mark.parametrize("step", sampled(sabotage.STEPS, "write", "publish"))
def test_a_killed_build_leaves_a_whole_dataset_and_the_next_clears_up(shop, output, start, step):
    assert start(step, sabotage.kill).end()[0] == -signal.SIGKILL
    assert ids(output) == list(range(200 if step == "clear" else 5))
    assert leftovers(output)
    shop.build(labelled({"a": 3}), output=output, overwrite=True)
    assert ids(output) == [0, 1, 2] and not leftovers(output)


def test_a_killed_first_build_leaves_no_dataset(shop, output, start):
    shutil.rmtree(output)
    start("publish", sabotage.kill).end()
    assert not (output / "manifest.json").exists()
    shop.build(labelled({"a": 3}), output=output)
    assert not leftovers(output)


def test_the_next_build_clears_a_dead_ones_scratch_elsewhere(shop, output, start):
    scratch = shop.folder / "scratch"
    start("write", sabotage.kill, more=["--scratch", scratch]).end()
    assert any(scratch.iterdir())
    shop.build(labelled({"a": 3}), output=output, overwrite=True)
    assert not any(scratch.iterdir())


def test_a_killed_worker_is_one_message_and_publishes_nothing(output, start):
    status, printed = start("write", sabotage.kill_worker).end()
    assert status == 1 and printed.startswith("error: a worker process was killed")
    assert "--direct_num_workers" in printed and "Traceback" not in printed
    assert ids(output) == list(range(5)) and not leftovers(output)


@pytest.mark.parametrize("step", ["scan", "write"])
def test_ctrl_c_stops_the_build_and_clears_up(output, start, step):
    assert start(step, sabotage.interrupt).end() == (130, "interrupted\n")
    assert ids(output) == list(range(5)) and not leftovers(output)


def test_ctrl_c_stops_the_build_even_where_its_exception_is_swallowed(output, start):
    assert start("lay out", sabotage.interrupt_in_vain).end() == (130, "interrupted\n")
    assert ids(output) == list(range(5)) and not leftovers(output)


@pytest.mark.parametrize("step", sampled(["scan", "read", "assign", "write", "publish"], "write"))
def test_a_write_that_fails_is_one_message(output, start, step):
    status, printed = start(step, sabotage.fill_the_disk).end()
    assert status == 1 and printed.startswith("error: ") and printed.count("\n") == 1
    assert "File too large" in printed and f"{output} " in printed and "--scratch" in printed
    assert ids(output) == list(range(5)) and not leftovers(output)


def test_an_input_that_changes_stops_the_build(shop, output, start):
    status, printed = start("scan", sabotage.append_to, shop.folder / "new.csv").end()
    assert status == 1 and "new.csv changed" in printed
    assert ids(output) == list(range(5)) and not leftovers(output)


@pytest.mark.parametrize("step", ["read", "publish"])
def test_of_two_builds_at_once_the_last_to_publish_wins(shop, output, start, step):
    flag = shop.folder / "paused"
    slow = start(step, sabotage.pause, flag)
    sabotage.wait_until(flag.exists)
    assert ids(output) == list(range(5))
    shop.build(labelled({"a": 3}), output=output, overwrite=True)
    assert ids(output) == [0, 1, 2]
    flag.unlink()
    assert slow.end() == (0, "")
    assert ids(output) == list(range(200)) and not leftovers(output)


def test_of_two_first_builds_at_once_the_later_does_not_overwrite(shop):
    output, flag = shop.folder / "out", shop.folder / "paused"
    flags = ["--input", shop.file(labelled({"a": 9})), "--output", output]
    slow = sabotage.Build(shop.folder, flags, "publish", sabotage.pause, flag)
    sabotage.wait_until(flag.exists)
    shop.build(labelled({"a": 3}), output=output)
    flag.unlink()
    status, printed = slow.end()
    assert status == 2 and "another build published" in printed
    assert ids(output) == [0, 1, 2] and not leftovers(output)


@pytest.mark.on_beam
def test_shards_that_lost_their_manifest_outlast_a_plan_and_a_failed_build(shop, output):
    shards, table = Built(output).paths(), shop.file(labelled({"a": 3}))
    (output / "manifest.json").unlink()
    build_dataset(input=table, output=output, plan_only=True, quiet=True)
    with pytest.raises(BuildError, match="typo"):
        shop.build(input=table, output=output, label="typo")
    assert all(path.exists() for path in shards)


@pytest.mark.on_beam
def test_bundles_that_run_twice_change_nothing(shop, monkeypatch):
    table = [*labelled({"a": 150, "b": 50}), (0, "a"), (1, "")]
    options = {"input": shop.file(table), "label": "y", "chunk_size": 400, "num_shards": 2}
    options |= {"dedupe": True, "on_error": "skip", "balance": "oversample"}
    once = shop.build(**options)
    log, write = shop.folder / "writes", ShardWriter.write

    def logged(*given):
        with log.open("a") as file:
            file.write(".")
        return write(*given)

    monkeypatch.setattr(ShardWriter, "write", logged)
    twice = shop.build(**options, direct_runner_bundle_repeat=1)
    assert len(log.read_text()) == 2 * len(once.paths())
    assert (twice.content(), twice.accounting) == (once.content(), once.accounting)
    assert leftovers(twice.folder) == {twice.folder / twice.manifest["rejects"]}


@pytest.mark.on_beam
def test_a_writer_that_loses_an_example_stops_the_build(shop, output, monkeypatch):
    write = ShardWriter.write
    monkeypatch.setattr(ShardWriter, "write", lambda *given: replace(write(*given), examples=1))
    with pytest.raises(BuildError, match="should hold 9 examples, but its writer reports 1"):
        shop.build_whole(labelled({"a": 9}), output=output, overwrite=True)
    assert ids(output) == list(range(5))


def test_overwrite_never_deletes_a_users_own_files(shop, output):
    old = Built(output).paths()[0]
    own = [
        output / "notes.txt",
        output / "shards-mine/train-00000-of-00001.tfrecord",
        output / "shards-20200101-000000-0123abcd/train-00000-of-00001.tfrecord",
        old.parent / "notes.txt",
    ]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    shop.build(labelled({"a": 3}), output=output, overwrite=True)
    assert all(path.read_text() == "mine" for path in own) and not old.exists()


def test_a_manifest_that_is_not_ours_is_never_replaced(shop):
    shop.file('{"name": "my web app"}', "site/manifest.json")
    with pytest.raises(UsageError, match="will not be replaced"):
        shop.build(labelled({"a": 3}), output=shop.folder / "site", overwrite=True)


def test_an_output_inside_the_input_folder_is_never_read_as_input(shop):
    shop.file(labelled({"a": 3}), "data/rows.csv")
    for _ in range(2):
        built = shop.build(
            input=shop.folder / "data", output=shop.folder / "data/out", overwrite=True
        )
        assert sorted(built.column("id")) == [0, 1, 2]
