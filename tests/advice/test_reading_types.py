"""Advice on a column's type, its shape, and the marks in its numbers."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.advice.following import Case, Remedy, build, following

NAN = float("nan")
BY_TIME = "--split-by-time v --splits train=0.67,test=0.33"
MIXED = "Store the column as text with {}, or read that cell as missing with {}. Or skip such"
ONE_NUMBER = "If it is one number, use {}. Or store the column as text with {}."
AMBIGUOUS = "is ambiguous.\n{} Or store the column as text with {}."
FLAT_OR_OUT = "Store the values flat with {}, or leave them out with {}."


def column(*cells, name="v"):
    """Returns a file whose column `name` has these cells, beside a column that numbers them."""
    return {"a.csv": f"n;{name}\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))}


def records(*values):
    """Returns a file of JSON Lines whose key `v` has these values."""
    return {"a.jsonl": "\n".join(json.dumps({"n": n, "v": v}) for n, v in enumerate(values))}


def parquet(values):
    return lambda path: pq.write_table(pa.table({"n": range(len(values)), "v": values}), path)


def build_as_earlier_versions_did():
    """Builds `out` from a.csv, and orders its column of dates in digits as numbers."""

    def as_numbers(name, cast, *_):
        return replace(cast, order="int64" if name == "v" else None)

    with mock.patch("readers.unifying.with_times", as_numbers):
        assert build(["--input", "a.csv", *BY_TIME.split()])[0] == 0


def text_among_numbers(cell, as_missing, name="v", typed="v={}"):
    return Case(
        MIXED,
        column(1, 2, cell, 3, name=name),
        "--input a.csv",
        Remedy(f"--type {typed.format('string')}", gives={name: ["1", "2", cell, "3"]}),
        Remedy(as_missing, gives={name: [1.0, 2.0, NAN, 3.0]}),
        Remedy(f"--type {typed.format('int64')} --on-error skip", gives={name: [1, 2, 3]}),
    )


TEXT_AMONG_NUMBERS = {
    "a word among numbers": text_among_numbers("unknown", "--na-values <unknown>"),
    "a question mark among numbers": text_among_numbers("?", "--na-values '?'"),
    "a dash among numbers": text_among_numbers("-", "--na-values=-"),
    "two dashes among numbers": text_among_numbers("--", "--na-values=--"),
    **{
        f"a word in the column {name}": text_among_numbers("?", "--na-values '?'", name, typed)
        for name, typed in {
            "unit price": "'unit price={}'",
            "mass, kg": "'mass, kg={}'",
            "a=b": "a=b={}",
        }.items()
    },
    "a word among integers with gaps": Case(
        MIXED,
        column(1, "", 2, "unknown", 3),
        "--input a.csv",
        Remedy("--type v=float32 --on-error skip", gives={"v": [1.0, NAN, 2.0, 3.0]}),
    ),
    "a string among the numbers of JSON": Case(
        MIXED,
        records(1, 2, "?", 3),
        "--input a.jsonl",
        Remedy("--type v=string", gives={"v": ["1", "2", "?", "3"]}),
        Remedy("--na-values '?'", gives={"v": [1.0, 2.0, NAN, 3.0]}),
        Remedy("--type v=int64 --on-error skip", gives={"v": [1, 2, 3]}),
    ),
    "a string in a list of numbers": Case(
        "is not a number, in a column that seems to hold numbers",
        records([1, 2], [3, "?"], [4]),
        "--input a.jsonl",
        Remedy("--type v=string", gives={"v": [["1", "2"], ["3", "?"], ["4"]]}),
        Remedy("--na-values '?'", gives={"v": [[1.0, 2.0], [3.0, NAN], [4.0]]}),
        Remedy("--type v=int64 --on-error skip", gives={"v": [[1, 2], [4]]}),
    ),
    "text among the numbers of a sequence": Case(
        MIXED,
        {"in/a.csv": "x,v\n7,1\n7,2\n", "in/b.csv": "x,v\n8,3\n8,?\n"},
        "--input in --per-file",
        Remedy(
            "--na-values '?'",
            gives={"sequence": [[[7.0, 1.0], [7.0, 2.0]], [[8.0, 3.0], [8.0, NAN]]]},
        ),
        Remedy("--type v=int64 --on-error skip", gives={"sequence": [[[7, 1], [7, 2]]]}),
        Remedy("--type v=string", gives=2),
    ),
    "text among numbers that are scaled": Case(
        MIXED,
        column(1, "?", 3),
        "--input a.csv --normalize v --splits train=1",
        Remedy("--na-values '?'", gives={"v": [-1.0, NAN, 1.0]}),
        Remedy("--type v=int64 --on-error skip", gives={"v": [-1.0, 1.0]}),
    ),
    "text among numbers in an addition": Case(
        "Store the column as text with {}, or list the cell in --na-values.",
        column(1.5, "") | {"b.csv": "n;v\n2;?\n3;2.5\n"},
        "--input b.csv --append",
        Remedy("--na-values <?>", gives={"v": [1.5, NAN, NAN, 2.5]}),
        Remedy("--on-error skip", gives={"v": [1.5, NAN, 2.5]}),
        before="--input a.csv",
    ),
    "numbers as accountants write them": Case(
        "Save the column as plain numbers, like -1.5, or store it as text with {}.",
        column(1, 2, "(3)"),
        "--input a.csv",
        Remedy("--type v=string", gives={"v": ["1", "2", "(3)"]}),
        Remedy(files=column(1, 2, -3), gives={"v": [1, 2, -3]}),
    ),
    "a code among numbers": Case(
        "looks like a code, so the column is stored as text. If it holds numbers",
        column(101, 102, "A103", 104),
        "--input a.csv",
        Remedy("--type v=int64 --on-error skip", gives={"v": [101, 102, 104]}),
        warns=True,
    ),
    "numbers among many gaps": Case(
        "If those cells mean a missing value, list them in --na-values.",
        column("?", 1, "?", "?", 2),
        "--input a.csv",
        Remedy("--na-values <?>", gives={"v": [NAN, 1.0, NAN, NAN, 2.0]}),
        warns=True,
    ),
    "bytes and numbers": Case(
        "Give it one type everywhere, or leave it out with {}.",
        {"in/a.parquet": parquet([b"x"]), "in/b.parquet": parquet([5, 6])},
        "--input in",
        Remedy("--drop v", gives={"n": [0, 0, 1]}),
    ),
}

NUMBERS_AS_TEXT = {
    "leading zeros": Case(
        "has leading zeros, as codes do, so it is stored as text. For numbers, use {}.",
        column("008.5", "010.25"),
        "--input a.csv",
        Remedy("--type v=float32", gives={"v": [8.5, 10.25]}),
        warns=True,
    ),
    "numbers in strings": Case(
        "has its numbers as strings, so it is stored as text. For numbers, use {}.",
        records("1", "2"),
        "--input a.jsonl",
        Remedy("--type v=int64", gives={"v": [1, 2]}),
        warns=True,
    ),
    "integers in strings, with a gap": Case(
        "has its numbers as strings, so it is stored as text. For numbers, use {}.",
        {"a.parquet": parquet(["1", None, "2"])},
        "--input a.parquet",
        Remedy("--type v=float32", gives={"v": [1.0, NAN, 2.0]}),
        warns=True,
    ),
    "numbers among tokens": Case(
        "has its numbers as strings, so it is stored as text. For numbers, use {}.",
        {"a.conll": "Ada 1\nsings 0\n\nRome 2\n"},
        "--input a.conll",
        Remedy("--type c1=int64", gives={"c1": [[1, 0], [2]]}),
        warns=True,
    ),
    "a list in a cell": Case(
        "If all are integers, use {}.",
        column("[1, 2]", "[3]"),
        "--input a.csv",
        Remedy("--type v=list:int64", gives={"v": [[1, 2], [3]]}),
        warns=True,
    ),
    "a list of integers above one of decimals": Case(
        "is stored as text. For a list of numbers, use {}.",
        column("[0, 0]", "[0.5, 1]"),
        "--input a.csv",
        Remedy("--type v=list:float32", gives={"v": [[0.0, 0.0], [0.5, 1.0]]}),
        warns=True,
    ),
}

LABELS_AND_KEYS = {
    "labels that were merged": Case(
        "To keep them apart, use {}.",
        column("1", "1.0", "2"),
        "--input a.csv --label v",
        Remedy("--type v=string", gives={"v": ["1", "1.0", "2"]}),
        warns=True,
    ),
    "labels that were kept apart": Case(
        "If they are the same, use {}.",
        column("2.5", "2.50", "3.5"),
        "--input a.csv --label v",
        Remedy("--type v=float64", gives={"v": ["2.5", "2.5", "3.5"]}),
        warns=True,
    ),
    "a label that reads as a missing number": Case(
        "If it is a real {}, use {}.",
        column(1, 2, "None"),
        "--input a.csv --label v",
        Remedy("--type v=string", gives={"v": ["1", "2", "None"]}),
        Remedy("--on-error skip", gives={"v": ["1", "2"]}),
    ),
    "a new id with leading zeros": Case(
        "Write it as a plain number, or rebuild the dataset with {}.",
        column(7, 8) | {"b.csv": "n;v\n2;007\n"},
        "--input b.csv --like first",
        Remedy(files={"b.csv": "n;v\n2;7\n"}, gives={"v": [7]}),
        Remedy(
            before=("--input a.csv --id v --type v=string --output first --overwrite",),
            gives={"v": ["007"]},
        ),
        before="--input a.csv --id v --output first",
    ),
    "a month and its year, or a decimal": Case(
        "is ambiguous. For a month and its year, use {}, and for decimals {}.",
        column("11.2019", "12.2019", "1.2020"),
        f"--input a.csv {BY_TIME}",
        Remedy("--type v=string", gives=lambda built: built.column("n", "test") == [2]),
        Remedy("--type v=float64", gives=lambda built: built.column("n", "test") == [1]),
    ),
    "a year and its month, or a decimal": Case(
        "Write months as 2018-09 and weeks as 2018-W09. For decimals, use {}.",
        column("2018.8", "2018.9", "2018.10"),
        f"--input a.csv {BY_TIME}",
        Remedy("--type v=float64", gives=lambda built: built.column("n", "test") == [1]),
        *(
            Remedy(files=column(*times), gives=lambda built: built.column("n", "test") == [2])
            for times in (("2018-08", "2018-09", "2018-10"), ("2018-W08", "2018-W09", "2018-W10"))
        ),
    ),
    "dates that the dataset ordered as numbers": Case(
        "Build it again from all its input, with --overwrite in place of --append.",
        column(30122019, 31122019) | {"b.csv": "n;v\n2;13012020\n"},
        "--input b.csv --append",
        Remedy(
            "--overwrite",
            command=f"--input a.csv --input b.csv {BY_TIME}",
            gives=lambda built: built.column("n", "test") == [2],
        ),
        before=(build_as_earlier_versions_did,),
    ),
}

DECLARED_TYPES = {
    "text in a column that is typed as numbers": Case(
        "Store the column as text with {}, or list the cell in --na-values.",
        column(1.5, "unknown"),
        "--input a.csv --type v=float32",
        Remedy("--type v=string", gives={"v": ["1.5", "unknown"]}),
        Remedy("--na-values <unknown>", gives={"v": [1.5, NAN]}),
        Remedy("--on-error skip", gives={"v": [1.5]}),
    ),
    "a decimal in a column that is typed as integers": Case(
        "does not fit {}.\nStore it with {}.",
        column(1, 2.5),
        "--input a.csv --type v=int64",
        Remedy("--type v=float64", gives={"v": [1.0, 2.5]}),
        Remedy("--type v=string", gives={"v": ["1", "2.5"]}),
        Remedy("--on-error skip", gives={"v": [1]}),
    ),
    "a gap in a column that is typed as integers": Case(
        "a value is missing, and int64 has no NaN.\nUse {}.",
        column(1, ""),
        "--input a.csv --type v=int64",
        Remedy("--type v=float32", gives={"v": [1.0, NAN]}),
        Remedy("--on-error skip", gives={"v": [1]}),
    ),
    "a gap in a list that is typed as integers": Case(
        "a value is missing, and int64 has no NaN.\nUse {}.",
        records([1, None], [2]),
        "--input a.jsonl --type v=list:int64",
        Remedy("--type v=list:float32", gives={"v": [[1.0, NAN], [2.0]]}),
    ),
    "a cell that is no list": Case(
        "values.\nStore the column as text with {}.",
        column("1 2", "3 x"),
        "--input a.csv --type v=list:int64",
        Remedy("--type v=string", gives={"v": ["1 2", "3 x"]}),
        Remedy("--on-error skip", gives={"v": [[1, 2]]}),
    ),
    "a time that can't be written": Case(
        "it is not a valid date or time.\nFix it, or use {}.",
        {"a.parquet": parquet(pa.array([0, 2**62], pa.timestamp("ms")))},
        "--input a.parquet",
        Remedy("--drop v", gives={"n": [0, 1]}),
        Remedy("--on-error skip", gives={"n": [0]}),
    ),
}

SHAPES = {
    "a shape for cells of text": Case(
        "--shape needs to know what the cells of column",
        column("1 2 3 4", "5 6"),
        "--input a.csv --shape v=-1,2",
        Remedy("--type v=list:float32", gives={"v": [[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0]]]}),
    ),
    "a shape for bytes": Case(
        "--shape needs to know what the cells of column",
        {"a.parquet": parquet([np.array([1, 2], "<f4").tobytes()])},
        "--input a.parquet --shape v=-1,2",
        Remedy("--type v=raw:float32", gives={"v": [[[1.0, 2.0]]]}),
    ),
    "values that don't fit the shape": Case(
        "values, which do not fit the shape",
        records([1, 2], [3, 4, 5]),
        "--input a.jsonl --shape v=-1,2",
        Remedy("--shape v=-1", gives={"v": [[1, 2], [3, 4, 5]]}),
        Remedy("--on-error skip", gives={"v": [[[1, 2]]]}),
    ),
    "files of other shapes": Case(
        "To store the values flat, use {}.",
        {"in/a.parquet": parquet([[[1, 2]]]), "in/b.parquet": parquet([[[3, 4, 5]]])},
        "--input in",
        Remedy("--shape v=-1", gives={"v": [[1, 2], [3, 4, 5]]}),
    ),
    "arrays with other channels": Case(
        "To store the values flat, use {}.",
        {
            "in/a.npy": lambda path: np.save(path, [[1, 2]]),
            "in/b.npy": lambda path: np.save(path, [[3, 4, 5]]),
        },
        "--input in --per-file",
        Remedy("--shape sequence=-1", gives={"sequence": [[1, 2], [3, 4, 5]]}),
        Remedy("--on-error skip", gives={"sequence": [[[1, 2]]]}),
    ),
    "uneven lists in a row": Case(
        ("Its inner lists are empty or differ in length", FLAT_OR_OUT),
        records([[1, 2]], [[3], [4, 5]]),
        "--input a.jsonl",
        Remedy("--shape v=-1", gives={"v": [[1, 2], [3, 4, 5]]}),
        Remedy("--drop v", gives={"n": [0, 1]}),
        Remedy("--on-error skip", gives={"v": [[[1, 2]]]}),
    ),
    "uneven lists under a name with a comma": Case(
        FLAT_OR_OUT,
        {"a.jsonl": '{"n": 0, "x,y": [[1, 2]]}\n{"n": 1, "x,y": [[3], [4, 5]]}\n'},
        "--input a.jsonl",
        Remedy("--shape x,y=-1", gives={"x,y": [[1, 2], [3, 4, 5]]}),
        Remedy("""--drop '"x,y"'""", gives={"n": [0, 1]}),
    ),
    "rows with other inner lists": Case(
        ("some rows have inner lists of", FLAT_OR_OUT),
        {"a.parquet": parquet([[[1, 2]], [[3, 4, 5]]])},
        "--input a.parquet",
        Remedy("--shape v=-1", gives={"v": [[1, 2], [3, 4, 5]]}),
        Remedy("--drop v", gives={"n": [0, 1]}),
    ),
    "lists of other depths": Case(
        ("its lists are nested to different depths or widths", FLAT_OR_OUT),
        records([1, 2], [[3, 4], [5, 6]]),
        "--input a.jsonl",
        Remedy("--shape v=-1", gives={"v": [[1, 2], [3, 4, 5, 6]]}),
        Remedy("--drop v", gives={"n": [0, 1]}),
    ),
}

MARKS = {
    "commas before three digits": Case(
        ("If commas separate thousands, use --thousands ','.", "{}--decimal ','.", AMBIGUOUS),
        column("1,250", "2,500"),
        "--input a.csv",
        Remedy("--thousands ','", gives={"v": [1250, 2500]}),
        Remedy("--decimal ','", gives={"v": [1.25, 2.5]}),
        Remedy("--type v=string", gives={"v": ["1,250", "2,500"]}),
    ),
    "commas in Parquet's strings that are typed as numbers": Case(
        "If commas separate thousands, use --thousands ','.",
        {"a.parquet": parquet(["1,250", "2,500"])},
        "--input a.parquet --type v=float32",
        Remedy(
            "--thousands ','",
            gives=lambda b: "thousands" not in b.warnings and sorted(b.column("v")) == [1250, 2500],
        ),
        Remedy("--decimal ','", gives={"v": [1.25, 2.5]}),
    ),
    "commas in JSON's strings": Case(
        "If commas separate thousands, use --thousands ','.",
        records(5, "1,250", "2,500"),
        "--input a.jsonl",
        Remedy("--thousands ','", gives={"v": [5, 1250, 2500]}),
        Remedy("--decimal ','", gives={"v": [5.0, 1.25, 2.5]}),
        Remedy("--type v=string", gives={"v": ["5", "1,250", "2,500"]}),
    ),
    "a comma among points": Case(
        ("--thousands '.'. If not, fix this cell.", AMBIGUOUS),
        column("1.250", "2.500", "3,5"),
        "--input a.csv",
        Remedy("--thousands '.'", gives={"v": [1250.0, 2500.0, 3.5]}),
        Remedy(files=column("1.250", "2.500", "3.5"), gives={"v": [1.25, 2.5, 3.5]}),
        Remedy("--type v=string", gives={"v": ["1.250", "2.500", "3,5"]}),
    ),
    "points beside a column of decimal commas": Case(
        "but other columns have decimal commas.\nIf its points separate thousands",
        {"a.csv": "w;v\n0,5;1.250\n1,5;2.500\n"},
        "--input a.csv",
        Remedy("--thousands '.'", gives={"w": [0.5, 1.5], "v": [1250, 2500]}),
        Remedy("--type v=float32", gives={"w": [0.5, 1.5], "v": [1.25, 2.5]}),
    ),
    "points where the dataset had decimal commas": Case(
        "but had decimal commas before.\nIf its points separate thousands",
        column("0,5", "1,5") | {"b.csv": "n;v\n2;1.250\n"},
        "--input b.csv --like first",
        Remedy("--thousands '.'", gives={"v": [1250.0]}),
        Remedy("--decimal '.'", gives={"v": [1.25]}),
        before="--input a.csv --output first",
    ),
    "decimal commas that were found": Case(
        "and read it faster, give --decimal ','.",
        column("0,5", "1,25"),
        "--input a.csv",
        Remedy("--decimal ','", gives={"v": [0.5, 1.25]}),
        warns=True,
    ),
    "decimal commas that were found, with points between thousands": Case(
        "any comma as the decimal mark",
        column("1.000,5", "1,25"),
        "--input a.csv",
        Remedy("--decimal ','", gives={"v": [1000.5, 1.25]}),
        warns=True,
    ),
    **{
        f"thousands that were found in {cell}": Case(
            "thousands separators. To confirm that, give --thousands {}.",
            column(cell, 5),
            f"--input a.csv {given}",
            Remedy(flag, gives={"v": [1234567, 5]}),
            warns=True,
        )
        for cell, given, flag in (
            ("1,234,567", "", '--thousands ","'),
            ("1'234'567", "", '--thousands "\'"'),
            ("1\xa0234\xa0567", "", "--thousands space"),
            ("1.234.567", "--decimal ,", '--thousands "."'),
        )
    },
    "a comma where points are said to be the decimal marks": Case(
        "If the comma is a decimal mark, use --decimal ','.",
        column(1, 2, "3,5"),
        "--input a.csv --decimal .",
        Remedy("--decimal ','", gives={"v": [1.0, 2.0, 3.5]}),
    ),
    "a point where commas are said to be the decimal marks": Case(
        "If the point is a decimal mark, use --decimal '.'.",
        column(1, 2, "3.5"),
        "--input a.csv --decimal ,",
        Remedy("--decimal '.'", gives={"v": [1.0, 2.0, 3.5]}),
    ),
    "both decimal marks": Case(
        "mixes decimal commas and points. Fix the file, or store it as text with {}.",
        column("1.5", "2.5", "3,5"),
        "--input a.csv",
        Remedy("--type v=string", gives={"v": ["1.5", "2.5", "3,5"]}),
        Remedy(files=column("1.5", "2.5", "3.5"), gives={"v": [1.5, 2.5, 3.5]}),
    ),
    **{
        f"thousands parted by {mark}": Case(
            (ONE_NUMBER, f"--thousands {mark}"),
            column(1, 2, cell),
            "--input a.csv",
            Remedy(f"--thousands {mark}", gives={"v": [1, 2, 3000]}),
            Remedy("--type v=string", gives={"v": ["1", "2", cell]}),
        )
        for mark, cell in (("space", "3 000"), ("_", "3_000"))
    },
}

CASES = TEXT_AMONG_NUMBERS | NUMBERS_AS_TEXT | LABELS_AND_KEYS | DECLARED_TYPES | SHAPES | MARKS

test_the_advice_works = following(CASES, "a dash among numbers")
