"""`python -m tfrecord_io inspect|profile|head|verify DIR`. Each imports only what it needs."""

import argparse
import os
import sys
import warnings
from pathlib import Path
from typing import NoReturn

from tfrecord_io.dataset_files import read_manifest
from tfrecord_io.errors import DatasetError, needing_libraries
from tfrecord_io.inspect import tables
from tfrecord_io.inspect.tables import printable
from tfrecord_io.manifest import Manifest


def main(argv: list[str] | None = None) -> int:
    """Returns 0 when all is well, 1 for a missing or damaged dataset, 2 for bad usage."""
    arguments = _parser().parse_args(argv)
    try:
        # `verify` lists wrong counts among the other faults.
        manifest = read_manifest(arguments.dir, client=True, check_counts=arguments.run != _verify)
        with needing_libraries(arguments.command):
            status: int = arguments.run(arguments, manifest)
    except (DatasetError, ModuleNotFoundError) as error:
        _complain("error", str(error))
        return 1
    return status


def _inspect(arguments: argparse.Namespace, manifest: Manifest) -> int:
    if arguments.json:
        sys.stdout.write(manifest.to_json())
    elif arguments.html:
        from tfrecord_io.inspect.report import page

        return _write_page(arguments, page(manifest, arguments.dir))
    else:
        from rich.console import Console

        from tfrecord_io.inspect.summary import print_summary

        print_summary(manifest, Console())
        for warning in tables.warnings(manifest):
            _complain("warning", warning)
    return 0


def _profile(arguments: argparse.Namespace, manifest: Manifest) -> int:
    from tfrecord_io.profile.profiling import make_profile
    from tfrecord_io.profile.progress import showing_progress

    with showing_progress() as progress:
        profile = make_profile(arguments.dir, manifest, progress)
    if arguments.json:
        sys.stdout.write(profile.to_json())
    if arguments.html:
        from tfrecord_io.profile.page import page

        return _write_page(arguments, page(profile, manifest, arguments.dir))
    if not arguments.json:
        from rich.console import Console

        from tfrecord_io.profile.terminal import print_profile

        print_profile(profile, Console())
        for warning in tables.warnings(manifest):
            _complain("warning", warning)
    return 0


def _write_page(arguments: argparse.Namespace, text: str) -> int:
    try:
        Path(arguments.html).write_text(text, encoding="utf-8")
    except OSError as error:
        _complain("error", f"{arguments.html} can't be written: {error.strerror}.")
        return 1
    if not arguments.json:
        print(f"Wrote {printable(arguments.html, 4000)}")
    return 0


def _head(arguments: argparse.Namespace, manifest: Manifest) -> int:
    split = arguments.split or manifest.training_split
    if split not in manifest.splits:
        names = ", ".join(manifest.splits)
        _complain("error", f'There is no split "{split}". Give --split one of: {names}.')
        return 2
    if not manifest.splits[split].examples:
        print(f'The split "{printable(split)}" has no examples.')
        return 0
    from rich.console import Console

    from tfrecord_io.inspect.head import examples
    from tfrecord_io.inspect.summary import print_table

    for table in examples(arguments.dir, manifest, split, arguments.n):
        print_table(table, Console(), widest_cell=600)
    return 0


def _verify(arguments: argparse.Namespace, manifest: Manifest) -> int:
    from tfrecord_io.inspect.verify import problems

    whole = True
    for problem in problems(arguments.dir, manifest):
        _complain("error", problem)
        whole = False
    if not whole:
        print("Copy these files again, or rebuild with --overwrite.", file=sys.stderr)
        return 1
    shards = sum(len(split.shards) for split in manifest.splits.values())
    print(f"OK: {manifest.accounting.written:,} examples in {shards:,} shard{'s' * (shards != 1)}.")
    return 0


def _complain(kind: str, message: str) -> None:
    lines = (printable(line, 4000) for line in message.split("\n"))
    print(f"{kind}:", "\n".join(lines), file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


class _EscapingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message, 4000))


def _parser() -> argparse.ArgumentParser:
    parser = _EscapingParser("python -m tfrecord_io", description="Look at a dataset.")
    commands = parser.add_subparsers(required=True, dest="command")

    def command(name: str, run: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("dir", metavar="DIR", help="the build's --output")
        added.set_defaults(run=run)
        return added

    inspect = command("inspect", _inspect, "Show features, labels, lengths and counts.")
    form = inspect.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print everything, as JSON")
    form.add_argument("--html", metavar="FILE", help="write one page with charts")
    profile = command("profile", _profile, "Describe the values, and look for leaks.")
    profile.add_argument("--json", action="store_true", help="print everything, as JSON")
    profile.add_argument("--html", metavar="FILE", help="write one page with charts")
    head = command("head", _head, "Print the first examples.")
    head.add_argument("--split", metavar="NAME", help="default: the training split")
    head.add_argument("-n", type=_count, default=3, help="how many (default: 3)")
    command("verify", _verify, "Check every size, checksum and count.")
    return parser


if __name__ == "__main__":
    # A label may hold characters that this terminal's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_: _complain("warning", str(message))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `inspect --json | head`; spare Python's last flush the same
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
