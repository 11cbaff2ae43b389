"""Recognises other text formats, which would otherwise be misread as a table."""

import re

from readers.errors import BuildError

_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_END = rb"[ \t]*+(?:\r\n?|\n|\Z)"
#: A libsvm label, and any pairs after it that could also be times of day.
_LABEL = rb"%b(?:,\d+)*+(?:[ \t]++[012]?\d:[0-5]\d(?!\S))*+" % _NUMBER
_LIBSVM = rb"(?:(?:#[^\r\n]*+|%b)%b)*+%b(?:[ \t]++(?:qid|\d+):%b)++(?: #[^\r\n]*+)?%b"
_TAGS = rb"(?:\s*+[%%#][^\r\n]*+)*+\s*+@(?i:%b)\s"  # below comments
_TAGGED_TOKEN = rb"(?:\S++[ \t]++)+(?:O|[BIESLU]-\S++)[ \t]*+\r?\n"
_CONLL = "CoNLL, with a row for each token.\nUse --format conll."
_CONLL_NAME = re.compile(r"\.(conll\w*\.txt|iob2?|bio)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_CONVERT = "which is not supported.\nConvert it to CSV or Parquet"
#: How each format starts, and what to say of it.
_STARTS = {
    _LIBSVM % (_LABEL, _END, _LABEL, _NUMBER, _END): (
        f"libsvm (svmlight), {_CONVERT}; scikit-learn's load_svmlight_file reads it."
    ),
    _TAGS % b"relation": (
        f"ARFF, {_CONVERT}. Or, unless it is sparse, read the rows below its @data line with "
        "--skip-rows, --column-names and --na-values '?'."
    ),
    _TAGS % b"problemName": "a .ts file of time series.\nUse --format ts.",
    rb"-DOCSTART-|# (?:sent_id =|newdoc\b|global\.columns =)": _CONLL,
    rb"(?:%b)++[ \t]*\r?\n%b" % (_TAGGED_TOKEN, _TAGGED_TOKEN): _CONLL,
    rb'\{\s*"[^\r\n]*\}%b|(?:\[\s*\{\s*|\{\s*\n\s*)"[^"]*"\s*:'
    % _END: "JSON.\nUse --format jsonl.",
    rb"__label__\S+ ": f"fastText's format, {_CONVERT}.",
    rb"%%MatrixMarket": f"Matrix Market, {_CONVERT}.",
    rb"(?i)<\?xml |<!doctype html|<html[ >]": f"XML or HTML, {_CONVERT}.",
    rb"version https://git-lfs": "a Git LFS pointer.\nFetch the file itself with git lfs pull.",
}


def refuse_by_name(path: str) -> None:
    """Raises BuildError if the name gives another format, as `train.conll.txt` does."""
    if _CONLL_NAME.search(path):
        raise _refusal(path, _CONLL)


def refuse_by_content(path: str, text: bytes, start: int) -> None:
    """Raises BuildError if the text from `start` on is in another format."""
    for pattern, what in _STARTS.items():
        if re.compile(pattern).match(text, start):
            raise _refusal(path, what)


def _refusal(path: str, what: str) -> BuildError:
    return BuildError(f"{path} seems to be {what} If it is a table, use --format csv.")
