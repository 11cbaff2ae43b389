"""Wording and printing that errors and warnings share."""

import re
import sys

_SHOWN = 20  # names in one message
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def tell(kind: str, message: str) -> None:
    """Prints to stderr. Control characters are escaped, since a message quotes users' data."""
    print(f"{kind}: {_CONTROL.sub(lambda found: repr(found[0])[1:-1], message)}", file=sys.stderr)


def listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_SHOWN]) + more
