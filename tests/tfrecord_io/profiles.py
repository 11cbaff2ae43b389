"""Runs `profile`, and writes datasets for it from columns."""

import io
import json
from contextlib import redirect_stdout

import pandas as pd

from tfrecord_io.__main__ import main


def printed(folder, *flags):
    with redirect_stdout(io.StringIO()) as output:
        assert main(["profile", str(folder), *map(str, flags)]) == 0
    return output.getvalue()


def profile(folder):
    """The JSON, which must be strict, with its features by name."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    found = json.loads(printed(folder, "--json"), parse_constant=refuse)
    return found | {"features": {each["name"]: each for each in reversed(found["features"])}}


def findings(folder):
    return {each["feature"]: each["kind"] for each in profile(folder)["findings"]}


def csv_of(columns):
    return pd.DataFrame(columns).to_csv(index=False)
