import gzip
import random

import pytest

from readers.errors import BuildError
from tests.readers.reading import WHOLE, read

SENTENCES = [
    [("#", "O"), ('"', "O"), ("Zoë", "B-PER"), ("NA", "O")],
    [("#tbt", "B-X"), (",", "O"), ("'s", "O"), ("#", "O"), ("007", "O")],
    [('"', "O")],
]
COLUMNS = {f"c{n}": [[row[n] for row in rows] for rows in SENTENCES] for n in (0, 1)}


@pytest.fixture
def conll(tmp_path):
    def conll(text, **options):
        (tmp_path / "a.conll").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read(tmp_path / "a.conll", **{"chunk_sizes": (11, WHOLE)} | options)

    return conll


def written(between="\t", end="\n", gap="\n", above=""):
    return gap.join(above + "".join(between.join(row) + end for row in s) for s in SENTENCES)


@pytest.mark.parametrize(
    "text",
    [
        written(),
        written(" "),
        written("   ", end="  \n"),
        written("\t\t", end="\t\n", gap="\t\n"),
        written(" \t", gap=" \n\xa0\n\n"),
        written(end="\r\n", gap="\r\n"),
        written(end="\r", gap="\r"),
        "\ufeff\n\n" + written().rstrip(),
        "-DOCSTART- -X- -X- O\n\n" + written(" ", gap="-DOCSTART- O\n") + "\n\n",
        written(above="# sent_id = 1\n#\n# text = a\tb\n#begin document\n"),
        written(" ", above="# newdoc\n# a few words\n"),
    ],
)
def test_a_file_gives_the_same_sentences_however_it_was_saved(conll, text):
    found = conll(text)
    assert (found.values, found.columns["c0"].shape) == (COLUMNS, (None,))


def test_a_sentence_is_placed_at_its_first_token_wherever_chunks_are_cut(conll):
    found = conll(written(above="# a = b\n"), chunk_sizes=(1, 5, 23, WHOLE))
    assert (found.values, found.lines) == (COLUMNS, [2, 8, 15])


def test_a_sentence_may_be_longer_than_a_chunk_and_than_the_search_for_its_end(conll):
    draw = random.Random(0)
    words = [[str(draw.random()) for _ in range(size)] for size in (3, 4000, 1, 2500)]
    text = "\n".join("".join(f"{word} O\n" for word in sentence) for sentence in words)
    assert conll(text, chunk_sizes=(20_000, WHOLE)).values["c0"] == words


def test_between_tabs_a_token_may_hold_or_be_a_space(conll):
    assert conll("New York\tLOC\n \tO\nis\tO\n").values["c0"] == [["New York", " ", "is"]]


def test_metadata_is_a_comment_even_with_as_many_cells_as_a_token(conll):
    found = conll("# id 7f\tdomain=en\n# n = 1\n# # I-NP O\n5 CD I-NP O\n")
    assert (found.values["c0"], found.values["c3"]) == ([["#", "5"]], [["O", "O"]])


def test_conllu_gives_its_words_and_not_their_contractions(conll):
    rows = [("1-2", "du"), ("1", "de"), ("2", "le"), ("2.1", "est"), ("3", "pain")]
    text = "# text = du pain\n" + "".join("\t".join([*row, *"_" * 8]) + "\n" for row in rows)
    assert conll(text).values["c1"] == [["de", "le", "pain"]]


def test_the_flags_for_text_apply(conll, tmp_path):
    named = {"word": COLUMNS["c0"], "tag": COLUMNS["c1"]}
    assert conll(written(), column_names=("word", "tag"), encoding="utf-16").values == named
    text = "é\nword|tag\n" + written("|", end="\n// a|b\n")
    assert conll(text, skip_rows=1, header=True, delimiter="|", comment="//").values == named
    assert conll("a 1\nb 2\n", types={"c1": "list:int64"}).values["c1"] == [[1, 2]]
    (tmp_path / "b.conll.gz").write_bytes(gzip.compress(written().encode()))
    assert read(tmp_path / "b.conll.gz", (11, WHOLE)).values == COLUMNS
    with pytest.raises(BuildError, match="has 2 columns, but --column-names has 3"):
        conll(written(), column_names=("a", "b", "c"))


@pytest.mark.parametrize("row", ["New York", "#tbt", "a\tb\tc", "# O"])
def test_a_row_of_another_width_is_named_and_takes_its_sentence_with_it(conll, row):
    text = f"a\tO\nb\tO\n\nc\tO\n{row}\nd\tO\n\ne\tO\n"
    with pytest.raises(BuildError, match=r"a\.conll line 5: it has [13] cell.*have 2.*tabs"):
        conll(text)
    found = conll(text, skip_errors=True)
    assert found.values["c0"] == [["a", "b"], ["e"]]
    assert [(r["line"], r["text"]) for r in found.rejected] == [(5, f"c\tO\n{row}\nd\tO")]


def test_a_file_of_only_comments_is_empty(conll):
    with pytest.raises(BuildError, match="no rows"):
        conll("-DOCSTART- O\n\n# text = a\n")
