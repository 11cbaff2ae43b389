"""A file of another format is named, and never read as a table."""

import pickle

import pytest

from readers.errors import BuildError

ARFF = (
    "% Iris\n\n@RELATION iris\n@attribute w real\n@attribute 'the class' {a,b}\n@data\n1.5,a\n?,b\n"
)
CONLL = 'EU NNP B-ORG\n" " O\n\nPeter NNP B-PER\n'


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("1 1:0.7 2:1 4:-0.3\n-1 2:1\n", "a9a", "libsvm"),
        ("# from sklearn\n0\n+1 3:1 \r\n", "a.txt", "libsvm"),
        ("2 qid:1 1:3e-2 # doc\n", "a.dat", "libsvm"),
        ("1,4\t1:25\t2:30\n2\t1:0.5\n", "a.svm", "libsvm"),
        (ARFF, "a.arff", "ARFF"),
        ("# UEA\n@problemName x\n@data\n1,2:a\n", "a.txt", "--format ts"),
        ("the\tDET\ncat\tNOUN\n", "x.conll.txt", "CoNLL.*--format conll"),
        (CONLL, "train.txt", "CoNLL"),
        ("-DOCSTART- -X- O\n\nEU NNP B-ORG\n", "eng.train", "CoNLL"),
        ('{"a": 1, "b": 2}\n', "a.txt", "--format jsonl"),
        ('[\n {\n  "a": 1\n }\n]', "a.txt", "--format jsonl"),
        ("__label__a some words\n", "a.txt", "fastText"),
        ("%%MatrixMarket matrix coordinate real\n2 2 1\n1 1 5\n", "a.mtx", "Matrix Market"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "a.csv", "HTML"),
        ("version https://git-lfs.github.com/spec/v1\nsize 9\n", "a.csv", "Git LFS"),
        (pickle.dumps([1, 2]), "a.pkl", "pickle"),
    ],
)
def test_the_message_names_the_format(table, content, name, said):
    with pytest.raises(BuildError, match=rf"(?s)^{name}.*{said}"):
        table(content, name, chunk_sizes=[999], skip_errors=True)


def test_the_advice_reads_the_file(table):
    flags = {"skip_rows": 6, "column_names": ("w", "y"), "na_values": ("?",)}
    assert table(ARFF, "a.arff", **flags).values == {"w": [1.5, None], "y": ["a", "b"]}
    assert table(CONLL, "x.conll.txt", format="conll").values["c0"] == [["EU", '"'], ["Peter"]]
    assert table("1\t2:1\n2\t0:0\n", format="csv").values["c1"] == ["2:1", "0:0"]


def test_a_number_and_times_of_day_are_a_table(table):
    assert table("7\t10:30\t11:45\n").rows == [[7, "10:30", "11:45"]]
