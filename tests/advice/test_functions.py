"""Advice about a user's own functions: --map and --preprocessing-fn."""

import threading
from functools import partial
from unittest import mock

import tfrecord_io
from tests.advice.following import Case, Remedy, build, following
from tests.advice.inputs import ROWS, rows, table
from tfrecord_io.serving import tensor_transform

MAPS = """
import pyarrow as pa
import pyarrow.compute as pc

def large(rows):
    return rows.filter(pc.greater(rows["n"], 14))

def marked(rows):
    return rows.append_column("large", pc.greater(rows["n"], 14))

def doubled(rows):
    return rows.append_column("z", pc.multiply(rows["x"], 2))

def centred(rows):
    return rows.append_column("c", pc.subtract(rows["x"], pc.mean(rows["x"])))

def centred_by_run(rows):
    frame = rows.to_pandas()
    return frame.assign(c=frame.x - frame.groupby("run").x.transform("mean"))
"""
GRAPHS = """
import numpy as np
import tensorflow as tf

def in_python(inputs):
    doubled = tf.numpy_function(lambda x: x * np.float32(2), [inputs["x"]], tf.float32)
    return {"x": tf.ensure_shape(doubled, inputs["x"].shape)}

def in_tensorflow(inputs):
    return {"x": inputs["x"] * 2}

def relabelling(inputs):
    return {"x": inputs["x"], "y": tf.fill(tf.shape(inputs["x"]), "c")}

def reweighting(inputs):
    return {"n": inputs["n"], "x": tf.cast(inputs["n"], tf.float32)}

def unchanged(inputs):
    return inputs

def filtering(inputs):
    return {"x": tf.boolean_mask(inputs["x"], inputs["x"] > 15)}
"""
FILES = ROWS | {"b.csv": rows(10, 20), "f.py": MAPS, "g.py": GRAPHS}
RUNS = {"a.csv": table("run,x", lambda n: (n // 2, float(n**2)), 64), "f.py": MAPS}
GRAPH = "--input a.csv --select x --label y --preprocessing-fn"
IN_TENSORFLOW = f"{GRAPH} g.py:in_tensorflow --overwrite"
DOUBLED = {"x": [2 * n + 1.0 for n in range(20)]}


def is_centred(built):
    """Returns whether the last channel of each sequence adds up to zero."""
    return all(sum(step[-1] for step in steps) == 0 for steps in built.column("sequence"))


def _holding(lock):
    return lambda rows: lock and rows


with_a_lock = _holding(threading.Lock())


def with_its_own_lock(rows):
    return threading.Lock() and rows


def in_python_elsewhere():
    """Builds a dataset whose graph calls the Python code of another process."""
    with mock.patch("beam_jobs.tasks.users_function.PROCESS", "another"):
        assert build([*GRAPH.split(), "g.py:in_python"])[0] == 0


def serve(rows, folder):
    assert set(tfrecord_io.load_transform(folder)(rows)) == {"z"}


def serve_elsewhere(folder):
    with mock.patch.object(tensor_transform, "PROCESS", "another"):
        assert tfrecord_io.load_transform(folder)({"x": [1.5]})["x"].numpy().tolist() == [3]


CASES = {
    "a function that leaves rows out": Case(
        "add a column that marks them",
        FILES,
        "--input a.csv --map f.py:large",
        Remedy("--map <f.py:marked> --where <large>", gives={"n": [15, 16, 17, 18, 19]}),
    ),
    "a mean over rows": Case(
        ("For statistics of the whole input", "To get whole sequences, use"),
        RUNS,
        "--input a.csv --map f.py:centred",
        Remedy("--per-file", gives=is_centred),
        Remedy("--sequence-id <run> --map <f.py:centred_by_run>", gives=is_centred),
        Remedy("--normalize <x>", without="--map", gives=64),
        Remedy("--fill-missing <x=mean>", without="--map", gives=64),
    ),
    "a mean over sequences": Case(
        "so group its rows by the columns of",
        RUNS,
        "--input a.csv --sequence-id run --map f.py:centred",
        Remedy("--map <f.py:centred_by_run>", gives=is_centred),
    ),
    "a graph that changes the label": Case(
        "by which examples are split and balanced",
        FILES,
        f"{GRAPH} g.py:relabelling",
        Remedy("--label-map <a c>", command=IN_TENSORFLOW, gives={"y": ["c", "b"] * 10}),
    ),
    "a graph that changes the weight": Case(
        "Compute weights with",
        FILES,
        "--input a.csv --weight x --preprocessing-fn g.py:reweighting",
        Remedy(
            "--map <f.py:doubled> --weight <z> --preprocessing-fn <g.py:unchanged>",
            gives={"z": DOUBLED["x"]},
        ),
    ),
    "a graph that leaves examples out": Case(
        "The first axis is the batch",
        FILES,
        f"{GRAPH} g.py:filtering",
        Remedy("--where <'x != 0.5'>", command=IN_TENSORFLOW, gives=19),
    ),
    "a graph that calls Python": Case(
        "won't work in any other process",
        FILES,
        f"{GRAPH} g.py:in_python",
        Remedy(command=IN_TENSORFLOW, gives=DOUBLED),
        warns=True,
    ),
    "following a graph that calls Python": Case(
        "can't apply --preprocessing-fn",
        FILES,
        "--input b.csv --like out --output new",
        Remedy(before=(IN_TENSORFLOW,), gives={"x": [2 * n + 1.0 for n in range(20, 30)]}),
        before=(in_python_elsewhere,),
    ),
    "serving rows without what --map adds": Case(
        "Call that function on the rows first",
        FILES,
        "--input a.csv --map f.py:doubled --select z --normalize z --overwrite",
        Remedy(use=partial(serve, {"x": [1.5], "z": [3.0]})),
        before="--input a.csv --map f.py:doubled --select z --normalize z",
        use=partial(serve, {"x": [1.5]}),
    ),
    "a function that holds a lock": Case(
        "can't be sent to the workers",
        FILES,
        "--input a.csv --map tests.advice.test_functions:with_a_lock",
        Remedy("--map <tests.advice.test_functions:with_its_own_lock>", gives=20),
    ),
    "serving a graph that calls Python": Case(
        "can't be served: its",
        FILES,
        IN_TENSORFLOW,
        Remedy(gives=DOUBLED),
        before=f"{GRAPH} g.py:in_python",
        use=serve_elsewhere,
    ),
}
EXEMPT = {"must be installed there": "It advises a change to the workers, and no flag."}
test_the_advice_works = following(CASES, "a function that leaves rows out")
