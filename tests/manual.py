"""Run the code blocks of a Markdown page in the current folder."""

import re
import shlex
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent

_MAINS = {"beam_jobs.build": "beam_jobs.build", "tfrecord_io": "tfrecord_io.__main__"}


def blocks(page):
    """The language and text of each `sh` and `python` block."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(text):
    return [shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines()]


def run(command):
    """One `python -m` command, in this process."""
    assert command[:2] == ["python", "-m"]
    assert import_module(_MAINS[command[2]]).main(command[3:]) == 0
