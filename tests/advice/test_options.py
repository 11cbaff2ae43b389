"""Advice about flags that are wrong in themselves or together, and about where a build runs."""

import errno
import os
from contextlib import contextmanager
from functools import partial
from unittest import mock

import pyarrow as pa
import pytest

import beam_jobs
from beam_jobs import launch
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import check
from beam_jobs.output.folder import BuildFolder
from beam_jobs.runners import cluster, failures
from readers.scratch import Scratch
from tests.advice.following import Case, Remedy, facts, following
from tests.advice.inputs import ROWS, TEXTS, has_splits, rows, table
from tests.building import Workshop
from tests.tokenizer_files import characters, ids

PAIRS = {f"{split}.{side}": "a b\nc d\n" for split in ("train", "test") for side in ("en", "de")}
TWO_FILES = ROWS | {"b.csv": rows(10, 20)}
SAME = {"f.py": "def same(rows):\n    return rows\n"}
#: It ends its own worker as the system would, if a call has more rows than fit in "memory".
HUNGRY = f"""import os
def same(rows):
    if len(rows) > 2000 and os.getpid() != {os.getpid()}:
        os.kill(os.getpid(), 9)
    return rows
"""


@contextmanager
def full_disk(kind, method, folder_of):
    """Has this method find no room in any folder that is called `small`."""
    write = getattr(kind, method)

    def failing(self, *arguments, **options):
        if "/small" in folder_of(self):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(self, *arguments, **options)

    with (
        mock.patch.object(kind, method, failing),
        mock.patch.object(failures, "_free_bytes", lambda path: "/small" not in path),
    ):
        yield


FULL_SCRATCH = partial(full_disk, Scratch, "spill", lambda scratch: scratch.folder)
FULL_OUTPUT = partial(full_disk, BuildFolder, "publish", lambda folder: folder.output)

CASES = {
    "no input": Case(
        "say what to read with", ROWS, "--label y", Remedy("--input <a.csv>", gives=20)
    ),
    "a mistyped flag": Case(
        "there is no flag {}",
        ROWS,
        "--input a.csv --lable y",
        Remedy("--label <y>", without="--lable"),
    ),
    "Beam's labels": Case(
        "for tagging a Dataflow job",
        ROWS,
        "--input a.csv --labels y",
        Remedy("--label <y>", without="--labels", gives={"y": ["a", "b"] * 10}),
    ),
    "a flag that needs another": Case(
        "{} needs {}.",
        ROWS,
        "--input a.csv --select n --stride 2 --sequence-id town",
        Remedy("--window <2>", gives=8),
    ),
    "a value that is no choice": Case(
        "should be one of",
        ROWS,
        "--input a.csv --label y --balance over",
        *(f"--balance <{each}>" for each in ("none", "undersample", "oversample")),
    ),
    "a flag without its value": Case(
        "{}. See --help.", ROWS, "--input a.csv --label", Remedy("--label <y>")
    ),
    "targets for a split": Case(
        "give one --target-input for each",
        PAIRS,
        "--split-input train=train.en --input test.en --target-input test.de",
        Remedy(
            "--input <{split}.en> --target-input <{split}.de>",
            without="--split-input --input --target-input",
            gives=has_splits(train=2, test=2),
        ),
    ),
    "several targets": Case(
        "--target takes one column",
        ROWS,
        "--input a.csv --select n,x --target n --target x",
        Remedy("--target <x>"),
        Remedy(
            "--horizon <1>",
            command="--input a.csv --select n,x --target n --target x --per-file --window 2",
        ),
        Remedy("--stack <both=n,x> --target <both>", without="--select", gives=20),
    ),
    "the size of a pretrained vocabulary": Case(
        "applies only to a fitted vocabulary",
        TEXTS,
        "--input a.csv --tokenize q=t.json --vocabulary-size 9",
        Remedy(without="--vocabulary-size", gives={"q": [ids("a cat"), ids("new york")]}),
    ),
    "an unknown tokenizer": Case(
        "--tokenize can't use",
        TEXTS,
        "--input a.csv --tokenize q=words",
        *(
            Remedy(f"--tokenize <q={how}>", without="--tokenize", gives=2)
            for how in ("whitespace", "chars", "t.json")
        ),
    ),
    "a missing tokenizer": Case(
        "there is no such file",
        TEXTS,
        "--input a.csv --tokenize q=other.json",
        Remedy("--tokenize <q=t.json>", without="--tokenize", gives=2),
    ),
    "no network for a tokenizer": Case(
        "from the Hugging Face Hub: {}",
        TEXTS,
        "--input a.csv --tokenize q=hub:org/model",
        Remedy("--tokenize <q=t.json>", without="--tokenize", gives=2),
        patch=partial(
            mock.patch, "huggingface_hub.hf_hub_download", side_effect=OSError("no connection")
        ),
    ),
    "not a tokenizer": Case(
        "that the tokenizers library can read",
        TEXTS | {"config.json": "{}"},
        "--input a.csv --tokenize q=config.json",
        Remedy("--tokenize <q=t.json>", without="--tokenize", gives=2),
    ),
    "a tokenizer's damaged settings": Case(
        "Save it again",
        TEXTS | {"tokenizer.json": TEXTS["t.json"], "tokenizer_config.json": "{"},
        "--input a.csv --tokenize q=tokenizer.json",
        Remedy(files={"tokenizer_config.json": "{}"}, gives=2),
    ),
    "no end token": Case(
        "--bos-eos needs an end token",
        {"a.csv": "q,n\nab,1\n", "tokenizer.json": characters()},
        "--input a.csv --tokenize q=tokenizer.json --bos-eos",
        Remedy(files={"tokenizer_config.json": '{"eos_token": " "}'}, gives={"q": [[1, 2, 0]]}),
        Remedy(without="--bos-eos", gives={"q": [[1, 2]]}),
    ),
    "a function without a name": Case(
        "should be MODULE:NAME",
        ROWS | SAME,
        "--input a.csv --select x --preprocessing-fn f.py",
        Remedy("--preprocessing-fn <f.py:same>", gives=20),
    ),
    "a missing module": Case(
        "there is no module {}",
        ROWS | SAME,
        "--input a.csv --map no_such_module:same",
        Remedy("--map <f.py:same>", gives=20),
    ),
    "one fold": Case("should be from 2 to", ROWS, "--input a.csv --folds 1", "--folds <2>"),
    "folds without a training split": Case(
        "--folds divides the share of train",
        ROWS,
        "--input a.csv --folds 2 --splits validation=0.5,test=0.5",
        "--splits <train=0.5,test=0.5>",
    ),
    "flags that exclude each other": Case(
        "{} and {} can't be combined.",
        ROWS,
        "--input a.csv --num-shards 2 --shard-size 1MB",
        Remedy(without="--num-shards"),
        Remedy(without="--shard-size"),
    ),
    "folds and a training file": Case(
        "--folds makes train and validation",
        TWO_FILES,
        "--input a.csv --split-input train=b.csv --folds 2",
        Remedy("--input <b.csv>", without="--split-input"),
    ),
    "a condition with one equals sign": Case(
        "is not a Python expression",
        ROWS,
        "--input a.csv --where 'n = 3'",
        Remedy("--where <'n == 3'>", gives={"n": [3]}),
    ),
    "a column in quotes": Case(
        "names no column. Try",
        ROWS,
        """--input a.csv --where '"n" == 3'""",
        Remedy("""--where <"col('n') == 3">""", gives={"n": [3]}),
    ),
    "a call in a condition": Case(
        "--where can't use",
        ROWS,
        """--input a.csv --where 'town.endswith("1")'""",
        Remedy("""--where <"town in ['t1']">""", gives=5),
    ),
    "a dry run": Case(
        "would ignore --dry_run",
        ROWS,
        "--input a.csv --dry_run true",
        Remedy("--plan-only", without="--dry_run"),
    ),
    "an output that holds a dataset": Case(
        "already holds a dataset",
        TWO_FILES,
        "--input b.csv",
        Remedy("--overwrite", gives=10),
        Remedy("--append", gives=30),
        before="--input a.csv",
    ),
    "a dataset that comes during the build": Case(
        "another build published",
        TWO_FILES,
        "--input b.csv",
        Remedy("--overwrite", gives=10),
        Remedy("--output <other>", gives=10),
        before="--input a.csv",
        patch=partial(mock.patch.object, launch, "check_destination"),
    ),
    "an output that is a file": Case(
        "is a file, but must be a folder",
        ROWS,
        "--input a.csv --output a.csv",
        Remedy("--output <out>", gives=20),
    ),
    "another program's manifest": Case(
        "It will not be replaced",
        ROWS | {"out/manifest.json": "{}"},
        "--input a.csv --overwrite",
        Remedy(files={"out/manifest.json": None}, gives=20),
        Remedy("--output <other>", gives=20),
    ),
    "an output that is not UTF-8": Case(
        "is not a UTF-8 path",
        ROWS,
        "--input a.csv --output caf\udce9",
        Remedy("--output <out>", gives=20),
    ),
    "a full disk": Case(
        "put the working files on another disk",
        ROWS,
        "--input a.csv --output small",
        Remedy("--scratch <large>", gives=20),
        patch=FULL_SCRATCH,
    ),
    "a full disk for scratch": Case(
        "a folder on a larger disk",
        ROWS,
        "--input a.csv --scratch small",
        Remedy("--scratch <large>", gives=20),
        patch=FULL_SCRATCH,
    ),
    "a full disk for the output": Case(
        "The working files are already in",
        ROWS,
        "--input a.csv --output small --scratch large",
        Remedy("--output <out>", gives=20),
        patch=FULL_OUTPUT,
    ),
    # What fewer workers or smaller shards save can't be shown without running out of memory.
    "a killed worker": Case(
        "a worker process was killed",
        {"a.csv": table("n,m", lambda n: (n, n), 3000), "f.py": HUNGRY},
        "--input a.csv --map f.py:same --direct_num_workers 1",
        Remedy("--chunk-size <8KB>", gives=3000),
    ),
}
_HERE = "tests/advice/test_options.py"
EXEMPT = {
    **facts(
        "is above --max-length",
        "a small example. Exit status",
        "examples:\n",
        "%(prog)s --input PATTERN",
        "See --help.",
    ),
    "say where the dataset goes": f"{_HERE}::test_the_advice_to_name_an_output_works",
    "say which dataset to add to": f"{_HERE}::test_the_advice_to_name_an_output_works",
    "--target-input is for files": f"{_HERE}::test_the_advice_for_a_frame_of_pairs_works",
    "adds its language token": "tests/beam_jobs/output/test_tokenizers.py"
    "::test_a_language_token_must_be_saved_in_the_file",
    "Give a gs:// or s3:// URL": "It needs a cluster: tests/cluster/test_flink.py"
    "::test_a_cluster_publishes_to_a_store_after_the_launcher_has_gone",
    "Beam would copy --{}": "It needs a cluster: tests/cluster/test_flink.py"
    "::test_a_frame_and_a_lambda_reach_the_workers",
    "need a shared working folder": "It needs a cluster. It is followed as far as the check, by "
    f"{_HERE}::test_a_plan_on_a_cluster_is_accepted_with_scratch_in_a_store",
    "pip install --upgrade": "The flag is pip's.",
}
test_the_advice_works = following(CASES, "an output that holds a dataset", "a mistyped flag")


@pytest.mark.slow
def test_the_advice_for_a_frame_of_pairs_works(tmp_path):
    shop, frame = Workshop(tmp_path), pa.table({"en": ["a b"], "de": ["c d"]})
    with pytest.raises(beam_jobs.UsageError, match="name the columns with --source and --target"):
        shop.build(input=frame, target_input="de.txt")
    built = shop.build(input=frame, source="en", target="de")
    assert built.rows() == [{"source": "a b", "target": "c d"}]


@pytest.mark.slow
@pytest.mark.parametrize("append", [False, True])
def test_the_advice_to_name_an_output_works(tmp_path, append):
    shop = Workshop(tmp_path)
    output = shop.build(rows()).folder if append else tmp_path / "out"
    with pytest.raises(beam_jobs.UsageError, match="with --output FOLDER"):
        shop.build(rows(10, 20), output=None, append=append)
    assert len(shop.build(rows(10, 20), output=output, append=append).rows()) == 10 + 20 * append


def test_a_plan_on_a_cluster_is_accepted_with_scratch_in_a_store():
    options = {"input": "s3://bucket/a.csv", "plan_only": True}
    with pytest.raises(beam_jobs.UsageError, match="Give --scratch a URL"):
        cluster.check_paths(resolve(check(options)[0]))
    cluster.check_paths(resolve(check(options | {"scratch": "s3://bucket/scratch"})[0]))
