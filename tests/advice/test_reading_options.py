"""Advice on a value that a reading flag refuses."""

from tests.advice.following import Case, Remedy, following

TABLE = {"a.csv": "n;v\n1;5\n2;6\n"}
ROWS = {"n": [1, 2], "v": [5, 6]}


def refused(given, *values, says="{} {} is not valid. Use {}.", gives=ROWS):
    """Returns the case of a flag's bad value, whose remedies are these other values."""
    flag = given.split()[0]
    remedies = (Remedy(f"{flag} <{value}>", without=flag, gives=gives) for value in values)
    return Case(says, TABLE, f"--input a.csv {given}", *remedies)


CASES = {
    "a delimiter of two characters": refused("--delimiter ';;'", "';'"),
    "a word for the decimal mark": refused("--decimal comma", ".", ","),
    "a word for the thousands": refused("--thousands comma", ",", ".", '"\'"', "_", "space"),
    "one mark for both": refused(
        "--thousands , --decimal ,", ".", says="a different mark from that of --decimal"
    ),
    "a letter as the escape": refused("--escape e", "'\\'"),
    "an unknown encoding": refused("--encoding ansi1252", "utf-8", "latin-1", "cp1252"),
    "the delimiter as the start of comments": refused("--comment ';' --delimiter ';'", "'#'"),
    "one name for two columns": refused("--column-names a,a --skip-rows 1", "n,v"),
    "an unknown type": refused("--type v=int", "v=int64"),
    "another format for aligned lines": Case(
        "lines with --target-input",
        {"a.txt": "one\n", "b.txt": "eins\n"},
        "--input a.txt --target-input b.txt --format csv",
        Remedy("--format <lines>", gives={"source": ["one"], "target": ["eins"]}),
    ),
}

EXEMPT = {
    "There is nothing to read.": "a build says what to read with --input before it gets here",
    '--map changed "{}" for {}': "the remedy is in the user's function, and takes no flag",
    "--map's result for {}": "it only names the place of a fault",
    "--map returned a different schema": "the remedy is in the user's function, and takes no flag",
}

test_the_advice_works = following(CASES)
