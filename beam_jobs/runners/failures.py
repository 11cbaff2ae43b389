"""How an error finds its way from a worker back to the user."""

import base64
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from readers.errors import BuildError, UsageError
from tfrecord_io.storage import StoreError, StoreUnavailable

# Runners pass on only an exception's text, wrapped in their own. This token survives that.
_TOKEN = re.compile(r"\[evenshard (usage|build) ([\w=-]*)\]")


@contextmanager
def packed() -> Iterator[None]:
    """Around a task: puts an error's kind and message into a token that any runner passes on."""
    try:
        yield
    except (BuildError, OSError, StoreError) as error:
        kind = "usage" if isinstance(error, UsageError) else "build"
        text = base64.urlsafe_b64encode(_explain(error).encode(errors="replace")).decode()
        raise RuntimeError(f"{error} [evenshard {kind} {text}]") from None


@contextmanager
def unpacked() -> Iterator[None]:
    """Around a job: raises such an error again. Only a bug keeps its traceback."""
    try:
        yield
    except BuildError:
        raise
    except StoreUnavailable as error:
        raise UsageError(str(error)) from None
    except Exception as error:
        if found := _TOKEN.search(str(error)):
            kind = UsageError if found[1] == "usage" else BuildError
            raise kind(base64.urlsafe_b64decode(found[2]).decode()) from None
        if str(error).startswith("KeyboardInterrupt"):  # it came while Beam was inside a step
            raise KeyboardInterrupt from None
        if isinstance(error, OSError | StoreError):
            raise BuildError(_explain(error)) from None
        raise BuildError(f"the job failed.\n{traceback.format_exc()}") from error


def _explain(error: BuildError | OSError | StoreError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'a file could not be read or written'}: {error.strerror}."
    return str(error)
