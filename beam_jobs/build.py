"""python -m beam_jobs.build"""

import sys
from collections.abc import Sequence

from beam_jobs.api import run
from beam_jobs.options.settings import parse_command_line
from readers.errors import BuildError, UsageError

_INTERRUPTED = 130  # what a shell reports for Ctrl-C


def main(argv: Sequence[str]) -> int:
    """The exit status: 0 done, 1 bad data or a failed job, 2 bad usage."""
    try:
        run(*parse_command_line(argv))
    except BuildError as error:
        from beam_jobs.terminal import tell

        tell("error", str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
