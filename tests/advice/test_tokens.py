"""Advice about tokenizers and a class for each step or token."""

from tests.advice.following import Case, Remedy, following
from tests.advice.inputs import TEXTS, lines
from tests.tokenizer_files import CLS, SEP, ids, word_piece

JOINING = """import pyarrow as pa

def joined(rows):
    texts = [f"{row['q']} {row['r']}" for row in rows.to_pylist()]
    return rows.append_column("text", pa.array(texts))

def as_chat(rows):
    texts = [" ".join(each) for each in rows["turns.content"].to_pylist()]
    return pa.table({"text": texts})
"""
FILES = TEXTS | {"f.py": JOINING}
ONE_TEXT = Remedy(
    "--map <f.py:joined> --tokenize <text=t.json>",
    without="--tokenize",
    gives={"text": [ids("a cat cat ##s sat"), ids("new york a cat sat")]},
)
TOKENIZER = {"t.json": word_piece()}
WORDS = {"a.csv": "run,x,q,y\n1,0.5,a,p\n1,1.5,cat,q\n2,2.5,a,p\n2,4,sat,p\n"}
TAGGED = {
    "a.jsonl": lines({"u": [1, 2], "v": [3], "y": ["p", "q"]}, {"u": [4], "v": [5], "y": ["q"]})
}


def are_joined(built):
    return all(each.count(SEP) == 2 and each[0] == CLS for each in built.column("text"))


def swapping():
    """Returns a tokenizer that puts the second of two texts first."""
    first, second = ({"Sequence": {"id": each, "type_id": 0}} for each in "AB")
    pair = [second, {"SpecialToken": {"id": "[SEP]", "type_id": 0}}, first]
    special = {"[SEP]": {"id": "[SEP]", "ids": [SEP], "tokens": ["[SEP]"]}}
    processor = {"type": "TemplateProcessing", "single": [first], "pair": pair}
    return word_piece(post_processor=processor | {"special_tokens": special})


CASES = {
    "ends without tokens": Case(
        "--bos-eos needs a sequence of tokens",
        TEXTS,
        "--input a.csv --splits train=1 --vocabulary y --bos-eos",
        Remedy("--tokenize <q=whitespace>", gives=lambda built: len(built.column("q")[0]) == 4),
    ),
    "two texts in windows": Case(
        "joins two whole texts of one row",
        FILES,
        "--input a.csv --tokenize q+r=t.json --window 2",
        Remedy("--tokenize <q=t.json>", without="--tokenize", gives=4),
        Remedy(ONE_TEXT.flags, without="--tokenize", gives=6),
    ),
    "windows of two texts": Case(
        "its sequences differ in length",
        TEXTS | {"a.csv": "q,r\na cat,cats sat\nnew york,a cat\n"},
        "--input a.csv --header --tokenize q,r=t.json --window 2",
        Remedy("--drop <r> --tokenize <q=t.json>", without="--tokenize", gives=4),
        Remedy("--on-error skip", gives=2),
    ),
    "two pairs of texts": Case(
        "and so does another A+B or",
        TEXTS,
        "--input a.csv --tokenize q+r=t.json --tokenize q+y=t.json",
        Remedy(command="--input a.csv --tokenize q+r=t.json", gives=are_joined),
    ),
    "three texts": Case(
        "should name exactly two columns", FILES, "--input a.csv --tokenize q+r+y=t.json", ONE_TEXT
    ),
    "a tokenizer that can't join texts": Case(
        "can't join two texts",
        FILES | {"t.json": swapping()},
        "--input a.csv --tokenize q+r=t.json",
        Remedy(ONE_TEXT.flags, without="--tokenize", gives=2),
    ),
    "a stack of two texts": Case(
        "as two words. To join two",
        TEXTS,
        "--input a.csv --stack both=q,r --tokenize both=t.json",
        Remedy("--tokenize q+r=t.json", without="--stack --tokenize", gives=are_joined),
    ),
    "a conversation": Case(
        "holds lists of whole texts",
        FILES
        | {
            "a.jsonl": lines(
                {"turns": [{"role": "user", "content": "a cat"}], "q": "a", "r": "cat"}
            )
        },
        "--input a.jsonl --tokenize turns.content=t.json",
        Remedy("--tokenize <q+r=t.json>", without="--tokenize", gives=are_joined),
        Remedy(
            "--map <f.py:as_chat> --tokenize <text=t.json>",
            without="--tokenize",
            gives={"text": [ids("a cat")]},
        ),
    ),
    "tokens of numbers": Case(
        "--tokenize needs text, but",
        TOKENIZER | {"a.jsonl": lines({"v": [1, 2]}, {"v": [3]})},
        "--input a.jsonl --type v=list:int64 --tokenize v=t.json",
        Remedy("--type v=list:string", gives={"v": [ids("[UNK] [UNK]"), ids("[UNK]")]}),
    ),
    "a text in each step": Case(
        "once for each sequence, but each row has",
        TOKENIZER | {"a.csv": "run,x,q\n1,0.5,a cat\n1,1.5,a cat\n"},
        "--input a.csv --sequence-id run --target q --tokenize target=t.json",
        Remedy("--context <q>", gives={"target": [ids("a cat")]}),
    ),
    "a column of steps": Case(
        "each of its rows is one step of a sequence",
        TOKENIZER | WORDS,
        "--input a.csv --splits train=1 --sequence-id run --drop y --tokenize q=t.json",
        Remedy("--vocabulary q", without="--tokenize", gives={"q": [[4, 5], [4, 6]]}),
        Remedy("--source q", gives={"source": [ids("a cat"), ids("a sat")]}),
        Remedy(
            "--context q",
            files={"a.csv": "run,x,q,y\n1,0.5,a cat,p\n1,1.5,a cat,p\n"},
            gives={"q": [ids("a cat")]},
        ),
    ),
    "a source of steps": Case(
        "each of its rows is one step of a sequence",
        TOKENIZER | WORDS,
        "--input a.csv --splits train=1 --sequence-id run --source q --tokenize q=whitespace",
        Remedy("--vocabulary q", without="--tokenize", gives={"source": [[4, 5], [4, 6]]}),
        Remedy("--tokenize <q=t.json>", without="--tokenize", gives=2),
    ),
    "a vocabulary of the classes": Case(
        "--step-labels and --vocabulary both name",
        WORDS,
        "--input a.csv --splits train=1 --sequence-id run --step-labels y --vocabulary q,y",
        Remedy("--vocabulary <q>", without="--vocabulary", gives={"target": [[0, 1], [0, 0]]}),
    ),
    "one column as both steps and classes": Case(
        "--step-labels and --vocabulary both name",
        {"a.csv": "run,q\n1,a\n1,cat\n2,a\n2,sat\n"},
        "--input a.csv --splits train=1 --sequence-id run --step-labels q --vocabulary q",
        Remedy(
            "--window <1> --horizon 1",
            without="--step-labels",
            gives={"source": [[4], [4]], "target": [[5], [6]]},
        ),
    ),
    "one class for all steps": Case(
        "has one value for a whole sequence",
        {"p/a.csv": "x,z\n1.5,2\n"},
        "--input {kind}/a.csv --per-file --step-labels kind",
        Remedy("--label <kind>", without="--step-labels", gives={"kind": ["p"]}),
    ),
    "classes for tokens and steps": Case(
        "can't label both the tokens of",
        TOKENIZER | {"a.jsonl": lines(*({"q": q, "v": q.split(), "y": q} for q in ("a cat", "a")))},
        "--input a.jsonl --tokenize q=t.json --step-labels y",
        Remedy("--source <q>", gives={"source": [ids("a cat"), ids("a")]}),
    ),
    "windows of a text and its classes": Case(
        "the same windows as the labels",
        {"a.csv": "q,y\na cat,p q\na,p\n"},
        "--input a.csv --splits train=1 --tokenize q=whitespace --step-labels y --window 1",
        Remedy(
            "--type <q=list:string> --vocabulary <q>",
            without="--tokenize",
            gives={"target": [[0], [1], [0]]},
        ),
    ),
    "classes without steps": Case(
        "--step-labels needs a sequence to label",
        {"a.csv": "run,x,q,y\n1,0.5,cat,p\n1,1.5,sat,q\n"},
        "--input a.csv --splits train=1 --step-labels y",
        Remedy("--per-file", gives={"target": [[0, 1]]}),
        Remedy("--sequence-id <run>", gives={"target": [[0, 1]]}),
        Remedy("--tokenize <q=whitespace>", gives={"target": [[0], [1]]}),
    ),
    "fewer steps than classes": Case(
        ("needs one for each. Make them", "name the labelled column in"),
        TAGGED,
        "--input a.jsonl --type v=list:int64 --step-labels y",
        Remedy("--source <u>", gives=2),
        Remedy("--on-error skip", gives=1),
    ),
}
EXEMPT = {
    "load them with max_tokens": "It advises a loader's keyword, and no flag.",
    "--tokenize failed on": "It says what the column must hold, and advises no flag.",
}
test_the_advice_works = following(CASES, "a stack of two texts")
