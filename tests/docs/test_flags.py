"""The tables of docs/flags.md are generated here, from the declarations of the flags."""

import os
import re

from beam_jobs.options.flags import FLAGS, GROUPS, OF_ROLES
from tests.manual import ROOT

PAGE = ROOT / "docs/flags.md"
WORDS = {"fixed": "fixed", "default": "inherited", "dropped": "not inherited"}
HEADER = "| Flag | Meaning | Default | `--like` | `--append` |\n|---|---|---|---|---|\n"
#: Flags, placeholders and examples in a help text, which Markdown must show as code.
CODE = re.compile(
    r"--[a-z][a-z-]+|\{\w+\}|\"age.*\"|sign\(x\).*\)\)|\(n, 2, length\)|train=\S+|A\+B"
    r"|\w+\.(?:jsonl?|Table)|[\w.]+:[A-Z]+"
)


def listed(keys, word):
    *others, last = (FLAGS[key].name if key in FLAGS else key for key in keys)
    return f"{', '.join(others)} {word} {last}" if others else last


def row(flag):
    text, _, default = flag.help.partition(" (default: ")
    sentences = [text[0].upper() + text[1:]]
    if flag.formats:
        sentences.append(f"For {listed(flag.formats, 'and')} files")
    if flag.needs:
        sentences.append(f"Needs {listed(flag.needs, 'or')}")
    if flag.needs_label:
        sentences.append("Needs a label")
    if rivals := [k for k, f in FLAGS.items() if k in flag.excludes or flag.key in f.excludes]:
        sentences.append(f"Can't be combined with {listed(rivals, 'or')}")
    usage = f"{flag.name} {flag.takes}".strip()
    cells = [
        f'<a id="{flag.name}"></a>`{usage}`',
        CODE.sub(r"`\g<0>`", ". ".join(sentences) + "."),
        CODE.sub(r"`\g<0>`", default.removesuffix(")")),
        "same role" if flag.inherited == OF_ROLES else WORDS[flag.inherited.like],
        "refused" if flag.bars_append else WORDS[flag.inherited.append],
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def test_the_page_of_flags_agrees_with_their_declarations():
    introduction, marker, _ = PAGE.read_text().partition("-->\n")
    tables = (
        f"\n## {title.capitalize()}\n\n{HEADER}{''.join(map(row, flags))}"
        for title, flags in GROUPS.items()
    )
    generated = introduction + marker + "".join(tables)
    if os.environ.get("MANUAL_UPDATE"):
        PAGE.write_text(generated)
    advice = "Regenerate it: MANUAL_UPDATE=1 ./run_local.sh test tests/docs/test_flags.py"
    assert PAGE.read_text() == generated, f"docs/flags.md is out of date. {advice}"
