"""Every message that names a flag has a case that follows its advice, or a reason to have none.

The reasons are in a module's `EXEMPT`, each under a piece of its message, as in `Case.says`.
"""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

from tests.advice.messages import ROOT, messages

MODULES = [
    import_module(f"tests.advice.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("test_*.py"))
    if path.name != Path(__file__).name
]
CASES = [case for module in MODULES for case in getattr(module, "CASES", {}).values()]
REASONS = {
    piece: reason for module in MODULES for piece, reason in getattr(module, "EXEMPT", {}).items()
}


@cache
def meant_by(piece):
    """Returns the one text that is or holds this piece, or None if it could mean several."""
    texts = {message.text for message in messages() if piece in message.text}
    return piece if piece in texts else texts.pop() if len(texts) == 1 else None


def followed():
    return {meant_by(piece) for case in CASES for piece in case.says}


def test_every_message_that_names_a_flag_has_a_case_or_a_reason():
    known = followed() | set(map(meant_by, REASONS))
    lacking = [str(each) for each in messages() if each.may_advise and each.text not in known]
    assert not lacking, "Add a case, as tests/advice/following.py shows, for:\n" + "\n".join(
        lacking
    )


def test_each_reason_is_for_one_message_that_has_no_case():
    needless = {None, *followed()}
    assert [piece for piece in REASONS if meant_by(piece) in needless] == []


def test_the_tests_that_reasons_name_exist():
    named = re.findall(r"(tests/\S+\.py)::(\w+)", " ".join(REASONS.values()))
    assert named
    for path, name in named:
        assert f"def {name}(" in (ROOT / path).read_text(), f"{path} has no {name}"
