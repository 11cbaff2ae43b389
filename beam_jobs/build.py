"""The command line: `python -m beam_jobs.build`."""

import atexit
import gc
import sys
from collections.abc import Sequence

from beam_jobs.runners.template import KEEPER

_INTERRUPTED = 130  # what a shell reports for Ctrl-C


def main(argv: Sequence[str]) -> int:
    """Runs a build, and returns 0 if done, 1 for bad data or a failed job, 2 for bad usage."""
    from beam_jobs.api import run
    from beam_jobs.options.settings import parse_command_line
    from readers.errors import BuildError, UsageError

    try:
        run(*parse_command_line(argv))
    except BuildError as error:
        from beam_jobs.messages import tell

        tell("error", str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


if __name__ == "__main__":
    # Beam's imports make many objects and little garbage. To look through them again and again,
    # and once more at exit, would take a third of a small build's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    KEEPER.borrow()  # the workers' imports then run beside this process's
    KEEPER.give_back()
    sys.exit(main(sys.argv[1:]))
