"""The inputs and datasets of test_transformers.py.

The inputs are public data where EVENSHARD_TEST_DATA names its folder, and made up otherwise.
"""

import csv
import json
import os
import random
import subprocess
from pathlib import Path

import manual

GUIDE, REFERENCE = "docs/guides/text.md", "docs/transformers.md"
BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
GPT2, T5, CHAT = (
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
SICK = "--input SICK_train.txt --format csv --splits train=1"
BUILDS = {
    "roberta": f"{SICK} --label entailment_judgment --tokenize sentence_A+sentence_B=hub:{ROBERTA}",
    "gpt2": f"--input few.csv --label kind --tokenize a+b=hub:{GPT2} --splits train=1",
    "scores": f"--input few.csv --target score --tokenize a=hub:{BERT} --splits train=1",
    "topics": f"--input few.csv --label topics --multi-label | --tokenize a=hub:{BERT}",
    "plain": f"--input few.csv --select a --tokenize a=hub:{GPT2} --splits train=1",
    "heavy": f"--input few.csv --select a --weight score --tokenize a=hub:{GPT2} --splits train=1",
    "tagged": f"--input few.csv --step-labels tags --select a --tokenize a=hub:{BERT}",
    "aligned": f"--input train.en --target-input train.de --tokenize source,target=hub:{T5}",
    "scored": "--input new.csv --like nli/",
}
PUBLIC = {
    "SICK_train.txt": "sick/SICK_train.txt",
    "answers.jsonl": "self_instruct/text-davinci-003_predictions.jsonl",
    "train.en": "ntrex/newstest2019-src.eng.txt",
    "train.de": "ntrex/newstest2019-ref.deu.txt",
}


def sentences(count, seed):
    words = "a the dog Zebras unhurriedly runs plays near Kilimanjaro with 12 old kites"
    rng = random.Random(seed)
    return [" ".join(rng.choices(words.split(), k=rng.randint(1, 24))) for _ in range(count)]


def write_rows(path, rows, **dialect):
    with open(path, "w", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def write_lines(path, objects):
    path.write_text("".join(json.dumps(each) + "\n" for each in objects))


FIRSTS, SECONDS = sentences(200, 1), sentences(200, 2)
FEW = list(dict.fromkeys(FIRSTS))[:40]
CHATS = [
    [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    for turns in (sentences(2 + 2 * (seed % 2), seed) for seed in range(20))
]


def write_inputs(folder):
    pairs = list(zip(FIRSTS, SECONDS, strict=True))
    names = ["pair_ID", "sentence_A", "sentence_B", "relatedness_score", "entailment_judgment"]
    rows = [(n, *pair, n % 9 / 2, "CEN"[n % 3]) for n, pair in enumerate(pairs)]
    write_rows(folder / "SICK_train.txt", [names, *rows], delimiter="\t")
    write_rows(folder / "new.csv", [row[:-1] for row in (names, *rows[:20])])
    write_rows(folder / "reviews.csv", [("text", "sentiment"), *(row[1::3] for row in rows)])
    columns = ("premise", "hypothesis", "judgment")
    write_rows(folder / "pairs.csv", [columns, *((a, b, label) for _, a, b, _, label in rows)])
    write_lines(folder / "answers.jsonl", ({"prompt": a, "target": f" {b}"} for a, b in pairs))
    for name, lines in (("train.en", FIRSTS), ("train.de", SECONDS)):
        (folder / name).write_text("\n".join(lines) + "\n")
    if public := os.environ.get("EVENSHARD_TEST_DATA"):
        for name, path in PUBLIC.items():
            (folder / name).write_bytes(Path(public, path).read_bytes())
    write_lines(folder / "chat.jsonl", ({"messages": messages} for messages in CHATS))
    rows = [
        (a, SECONDS[n], "xy"[n % 2], len(a), "p|q"[: 1 + n % 2 * 2], " ".join(tags_of(a)))
        for n, a in enumerate(FEW)
    ]
    write_rows(folder / "few.csv", [("a", "b", "kind", "score", "topics", "tags"), *rows])


def tags_of(text):
    return ["NAME" if word.istitle() else "O" for word in text.split()]


def build_all(folder):
    """Runs the pages' builds for transformers, and BUILDS, in one process. `folder` is current."""
    write_inputs(folder)
    manual.follow(GUIDE, "Chat data", only="def encode")
    found = []
    manual.follow(REFERENCE, only="beam_jobs.build", shell=found.append)
    for output in ("bert", "pairs", "translation", "sft", "chat"):
        manual.follow(GUIDE, only=f"--output {output}/", shell=found.append)
    commands = [command[3:] for command in found]
    commands += [[*flags.split(), "--output", name] for name, flags in BUILDS.items()]
    script = f"from beam_jobs.build import main\nfor flags in {commands}: assert not main(flags)"
    environment = os.environ | {"PYTHONPATH": str(manual.ROOT)}
    subprocess.run([manual.ROOT / ".venv/bin/python", "-c", script], check=True, env=environment)
