"""2M sentences through a pretrained tokenizer, against the library's batch encoding alone."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from huggingface_hub import hf_hub_download

import tfrecord_io
from benchmarks.harness import Bench, Trial, python

_SENTENCES = 2_000_000
_BERT, _T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
_BLOCK = 100_000  # sentences made at a time


def run(bench: Bench) -> None:
    count = bench.size(_SENTENCES)
    text = bench.data(f"sentences-{count}.txt", partial(_write_sentences, count))

    def build(model: str) -> Trial:
        flags = ("--input", text, "--format=lines", f"--tokenize=text=hub:{model}")
        process = python("-m", "benchmarks.timed_build", *flags, "--output", out := bench.output())
        *cpu, seconds = map(float, process.output.split())
        splits = tfrecord_io.info(out).splits
        stored = (
            tfrecord_io.batches(out, s, batch_size=8192, features="text_length") for s in splits
        )
        tokens = sum(int(lengths.sum()) for batches in stored for lengths in batches)
        return Trial(seconds, count, tokens, process.peak, sum(cpu))

    def encode_only(model: str) -> Trial:
        process = python("-m", "benchmarks.baselines.encode_only", model, text)
        tokens, cpu, seconds = map(float, process.output.split())
        return Trial(seconds, count, tokens, process.peak, cpu)

    for model in (_T5, _BERT):
        work, against = f"Tokenising for {model}, imports excluded", "encode_batch alone"
        contenders = {"evenshard": partial(build, model), against: partial(encode_only, model)}
        ours, theirs = bench.race(work, contenders).values()
        bench.report(work, against, ours.rate / theirs.rate, 0.7)
        bench.report(work, f"{against}, by CPU time", (theirs.cpu or 0) / (ours.cpu or 1))


def _write_sentences(count: int, path: Path) -> None:
    """Lines of 3 to 39 English words, drawn by Zipf's law from the words that BERT knows."""
    ids = json.loads(Path(hf_hub_download(_BERT, "tokenizer.json")).read_bytes())["model"]["vocab"]
    known = (word for word in ids if len(word) > 1 and word.isascii() and word.isalpha())
    words = pa.array(sorted(known, key=ids.__getitem__))  # the most common first
    weights, rng = 1 / np.arange(1, len(words) + 1), np.random.default_rng(0)
    with path.open("w") as file:
        for start in range(0, count, _BLOCK):
            ends = np.append(0, rng.integers(3, 40, min(_BLOCK, count - start)).cumsum())
            drawn = words.take(rng.choice(len(words), ends[-1], p=weights / weights.sum()))
            lines = pc.utf8_capitalize(pc.binary_join(pa.ListArray.from_arrays(ends, drawn), " "))
            file.write(".\n".join(lines.to_pylist()) + ".\n")
