"""No control character or lone surrogate of a path or an option reaches the terminal."""

import pytest

from beam_jobs import UsageError, WriteDataset
from beam_jobs.build import main
from tests.building import labelled
from tests.eager import eagerly
from tfrecord_io.__main__ import main as look

ESCAPE = "\x1b[2J"


def test_an_escape_in_a_path_is_spelled_out(shop, capsys):
    out, rows = str(shop.folder / f"out{ESCAPE}"), shop.file(labelled({"a": 9}), f"in{ESCAPE}.csv")

    def check(status, expected):
        printed = "".join(capsys.readouterr())
        assert status == expected and ESCAPE not in printed and r"\x1b[2J" in printed

    with eagerly():
        check(main(["--input", rows, "--output", out]), 0)
        check(main(["--input", rows, "--output", out]), 2)
        check(main(["--append", "--output", out]), 0)
    check(look(["verify", f"{out}/absent"]), 1)
    with pytest.raises(SystemExit) as stopped:
        look(["verify", out, ESCAPE])
    check(stopped.value.code, 2)


@pytest.mark.parametrize(
    "option",
    [{"na_values": "\udc80"}, {"label_map": {"\ud800": "a"}}, {"output": "\ud800"}],
    ids=ascii,
)
def test_an_option_with_a_lone_surrogate_is_named(option):
    with pytest.raises(UsageError, match=r"--[a-z-]+ has '\\ud.*', which is not Unicode"):
        WriteDataset(**{"output": "out", "label": "y"} | option)
