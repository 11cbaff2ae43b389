"""Advice on how a delimited file is written: its header, titles, quotes, notes and encoding."""

from tests.advice.following import Case, Remedy, following

TABLE = "n,word\n1,a\n2,b\n3,c\n"
ROWS = {"n": [1, 2, 3], "word": ["a", "b", "c"]}
HEADER_OR_DATA = "Use --header if it names the columns, or --no-header if it is data."
LITERAL_QUOTES = "If quotes in this file are ordinary characters, use --no-quoting."
DELIMITER_IN_CELL = "Put quotes around a cell that holds the delimiter, or check --delimiter."
STARTS_THE_TABLE = "--skip-rows {} starts the table on line {}"
ONLY_ONE_HEADER = "If both have one, use --header; if neither has, --no-header."
RENAMING = "--skip-rows {} --column-names"

HEADERS = {
    "a first row of years": Case(
        ("may be a header or data", HEADER_OR_DATA),
        {"a.csv": "2019,2020\n5,6\n7,8\n"},
        "--input a.csv",
        Remedy("--header", gives={"2019": [5, 7]}),
        Remedy("--no-header", gives={"c0": [2019, 5, 7]}),
    ),
    "a first row of text that was taken for names": Case(
        ("the first row was read as a header", HEADER_OR_DATA),
        {"a.csv": "name,city\nAda,Rome\nBo,Oslo\n"},
        "--input a.csv",
        Remedy("--header", gives={"name": ["Ada", "Bo"]}),
        Remedy("--no-header", gives={"c0": ["name", "Ada", "Bo"]}),
        warns=True,
    ),
    "a header that was taken for data": Case(
        "holds their names, use --header",
        {"a.csv": "400,300\n7,1\n8,2\n"},
        "--input a.csv --select 300",
        Remedy("--header", gives={"300": [1, 2]}),
    ),
    "a header that was found in only one file": Case(
        ONLY_ONE_HEADER,
        {"in/a.csv": "300,x,y\n7,1,2\n8,3,4\n", "in/b.csv": "300,y,x\n9,,\n10,,\n"},
        "--input in",
        Remedy("--header", gives={"300": [7, 8, 9, 10]}),
    ),
    "a first row that was taken for a header in one file": Case(
        ONLY_ONE_HEADER,
        {"in/a.csv": "ab,cd,5\n10,20,3\n", "in/b.csv": "ef,gh,7\nij,kl,8\nmn,op,9\n"},
        "--input in",
        Remedy("--no-header", gives={"c2": [5, 3, 7, 8, 9]}),
    ),
    "files with other columns": Case(
        "Give every file the same columns, or --select those that they share.",
        {"in/a.csv": "n,word\n1,a\n2,b\n", "in/b.csv": "n,more,word\n3,0,c\n"},
        "--input in",
        Remedy("--select <n,word>", gives=ROWS),
        Remedy(files={"in/b.csv": "n,word\n3,c\n"}, gives=ROWS),
    ),
    "too few names": Case(
        "Give one name for each column, and check --delimiter.",
        {"a.csv": "1;a,b,c\n2;d,e,f\n"},
        "--input a.csv --column-names n,word --delimiter ,",
        Remedy("--column-names <x,y,z>", gives={"x": ["1;a", "2;d"]}),
        Remedy("--delimiter <';'>", gives={"n": [1, 2], "word": ["a,b,c", "d,e,f"]}),
    ),
    "two columns of one name": Case(
        ("Rename them with {}, or use --no-header if it is data.", RENAMING),
        {"a.csv": "v,v\n1,a\n2,b\n3,c\n"},
        "--input a.csv",
        Remedy("--skip-rows 1 --column-names <n,word>", gives=ROWS),
    ),
    "a first row of data that repeats a word": Case(
        "Rename them with {}, or use --no-header if it is data.",
        {"a.csv": "text,text\na,b\n"},
        "--input a.csv",
        Remedy("--no-header", gives={"c1": ["text", "b"]}),
    ),
    "two columns of one name under --header": Case(
        ("Rename them with {}, or use --no-header if it is data.", "in place of --header"),
        {"a.csv": "v,v\n1,a\n2,b\n3,c\n"},
        "--input a.csv --header",
        Remedy("--skip-rows 1 --column-names <n,word>", without="--header", gives=ROWS),
    ),
    "two columns of one name in an addition": Case(
        RENAMING,
        {"a.csv": TABLE, "b.csv": "n,n\n4,d\n"},
        "--input b.csv --append",
        Remedy("--skip-rows 1 --column-names <n,word>", gives={"word": ["a", "b", "c", "d"]}),
        before="--input a.csv",
    ),
    "a header that lacks names": Case(
        ("If the header is wrong, name every column with", RENAMING, DELIMITER_IN_CELL),
        {"a.csv": "n,word\n1,a,x\n2,b,y\n3,c,x\n"},
        "--input a.csv --delimiter ,",
        Remedy("--skip-rows 1 --column-names <n,word,kind>", gives=ROWS),
        Remedy(files={"a.csv": 'n,word\n1,"a,x"\n2,"b,y"\n'}, gives={"word": ["a,x", "b,y"]}),
    ),
    "a row of units": Case(
        "If this row holds units, use --skip-rows {} and --column-names.",
        {"a.csv": "mass,time\nkg,s\n1,4\n2,5\n3,6\n"},
        "--input a.csv",
        Remedy("--skip-rows 2 --column-names <mass,time>", gives={"mass": [1, 2, 3]}),
        Remedy("--skip-rows <1>", gives={"kg": [1, 2, 3]}),
    ),
}

TITLES = {
    "a title that was skipped": Case(
        "To confirm that, give --skip-rows {}",
        {"a.csv": f"Survey of 2020\n\n{TABLE}"},
        "--input a.csv",
        Remedy("--skip-rows 2", gives=ROWS),
        warns=True,
    ),
    "a title in an addition": Case(
        STARTS_THE_TABLE,
        {"a.csv": "1,4,7\n2,5,8\n", "b.csv": "Survey\n3,6,9\n4,7,10\n"},
        "--input b.csv --append",
        Remedy("--skip-rows 1", gives={"c0": [1, 2, 3, 4]}),
        before="--input a.csv",
    ),
    "data above the header": Case(
        ("may be a title, or data above the header", STARTS_THE_TABLE),
        {"a.csv": "z,0\nword,n\na,1\nb,2\nc,3\n"},
        "--input a.csv --select n,word",
        Remedy("--skip-rows 1", gives=ROWS),
        Remedy(files={"a.csv": f"{TABLE}0,z\n"}, gives={"n": [0, 1, 2, 3]}),
    ),
    "a short first row above text": Case(
        ("may be a title.", STARTS_THE_TABLE, HEADER_OR_DATA),
        {"a.csv": "Staff,,\nname,city,role\nAda,Rome,cook\nBo,Oslo,pilot\n"},
        "--input a.csv",
        Remedy("--skip-rows 1", gives={"name": ["Ada", "Bo"]}),
        Remedy("--header", gives={"Staff": ["name", "Ada", "Bo"]}),
        Remedy("--no-header", gives={"c0": ["Staff", "name", "Ada", "Bo"]}),
    ),
    "a title above rows with no header": Case(
        ("is a title and not a header", STARTS_THE_TABLE),
        {"a.csv": "Survey\n1,4,7\n2,5,8\n3,6,9\n"},
        "--input a.csv",
        Remedy("--skip-rows 1", gives={"c0": [1, 2, 3]}),
    ),
}

ROWS_OF_OTHER_WIDTHS = {
    "decimal commas in one column": Case(
        "If the commas are decimal marks, use --decimal ','.",
        {"a.csv": "mass\n1,5\n2,25\n3,5\n"},
        "--input a.csv",
        Remedy("--decimal ','", gives={"mass": [1.5, 2.25, 3.5]}),
    ),
    "a cell that holds the delimiter": Case(
        (DELIMITER_IN_CELL, "{}{} such {} with --on-error skip."),
        {"a.csv": f"{TABLE}4,d,e\n"},
        "--input a.csv",
        Remedy(files={"a.csv": f'{TABLE}4,"d,e"\n'}, gives={"word": ["a", "b", "c", "d,e"]}),
        Remedy("--on-error skip", gives=ROWS),
    ),
    "another delimiter": Case(
        DELIMITER_IN_CELL,
        {"a.csv": "n~word\n1~a\n2~b\n3~c,d\n"},
        "--input a.csv --header",
        Remedy("--delimiter <~>", gives={"n": [1, 2, 3], "word": ["a", "b", "c,d"]}),
    ),
    "a footer": Case(
        "no data row starts the same way, give its prefix with --comment.",
        {"a.csv": f"{TABLE}Source: a survey\n"},
        "--input a.csv",
        Remedy("--comment <Source:>", gives=ROWS),
        Remedy("--on-error skip", gives=ROWS),
    ),
    "a comment among the rows": Case(
        "If every line that starts with # is a comment, use --comment '#'.",
        {"a.csv": "n,word\n1,a\n2,b\n# checked\n3,c\n"},
        "--input a.csv",
        Remedy("--comment '#'", gives=ROWS),
        Remedy("--on-error skip", gives=ROWS),
    ),
    "totals": Case(
        "Skip such rows with --totals skip. If they are data, use --totals keep.",
        {"a.csv": "word,n\na,1\nb,2\nc,3\nTotal,6\n"},
        "--input a.csv",
        Remedy("--totals skip", gives=ROWS),
        Remedy("--totals keep", gives={"n": [1, 2, 3, 6]}),
        Remedy("--on-error skip", gives=ROWS),
    ),
}

QUOTES = {
    "a quote that is never closed": Case(
        ("is never closed", LITERAL_QUOTES),
        {"a.csv": 'n,word\n1,a\n2,"b\n3,c\n'},
        "--input a.csv",
        Remedy("--no-quoting", gives={"word": ["a", '"b', "c"]}),
    ),
    "a cell that only starts with a quote": Case(
        ("does not end with one", LITERAL_QUOTES),
        {"a.csv": f'{TABLE}4,"d" e\n'},
        "--input a.csv",
        Remedy("--no-quoting", gives={"word": ["a", "b", "c", '"d" e']}),
        Remedy("--on-error skip", gives=ROWS),
    ),
    "a stray quote in a file for a dataset with --escape": Case(
        ("is never closed", LITERAL_QUOTES),
        {"a.csv": TABLE, "b.csv": 'n,word\n4,d\n5,"e\n'},
        "--input b.csv --like first",
        Remedy("--no-quoting", gives={"word": ["d", '"e']}),
        before="--input a.csv --escape '\\' --output first",
    ),
    "rows between two quotes": Case(
        (LITERAL_QUOTES, """If it is one cell, confirm that with --escape"""),
        {"a.csv": 'n,word\n1,"a\n2,b\n3,c"\n4,d\n'},
        "--input a.csv",
        Remedy("--no-quoting", gives={"word": ['"a', "b", 'c"', "d"]}),
        Remedy("""--escape '"'""", gives={"word": ["a\n2,b\n3,c", "d"]}),
    ),
    "a backslash before a quote": Case(
        "stands for a quote within a quoted cell, use --escape",
        {"a.csv": TABLE + '4,"say \\"d\\""\n'},
        "--input a.csv",
        Remedy("--escape '\\'", gives={"word": ["a", "b", "c", 'say "d"']}),
    ),
}

ENCODINGS = {
    "text that is not UTF-8": Case(
        "Name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16-le.",
        {"a.csv": "n,word\n1,café\n".encode("cp1252")},
        "--input a.csv",
        Remedy("--encoding <cp1252>", gives={"word": ["café"]}),
        Remedy("--encoding <latin-1>", gives={"word": ["café"]}),
    ),
    "UTF-16 with no byte order mark": Case(
        "Name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16-le.",
        {"a.csv": TABLE.encode("utf-16-le")},
        "--input a.csv",
        Remedy("--encoding <utf-16-le>", gives=ROWS),
    ),
    "a binary file that is taken for text": Case(
        "if it is in another format, name that with --format.",
        {"a.raw": b"\xff\xd8\xff\xe0"},
        "--input a.raw",
        Remedy("--format <bytes>", gives=lambda built: built.accounting["read"] == 1),
    ),
    "text that is not in the given encoding": Case(
        "Name its encoding with --encoding.",
        {"a.csv": "n,word\n1,café\n"},
        "--input a.csv --encoding ascii",
        Remedy("--encoding <utf-8>", gives={"word": ["café"]}),
    ),
}

CASES = HEADERS | TITLES | ROWS_OF_OTHER_WIDTHS | QUOTES | ENCODINGS

test_the_advice_works = following(CASES, "rows between two quotes")
