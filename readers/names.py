"""Finds the columns that a user's names and `a..b` ranges mean."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from readers.errors import BuildError

T = TypeVar("T")

_LISTED = 30  # columns that a message names


class Names:
    """A table's column names, in order."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = tuple(names)
        self._places = {name: index for index, name in enumerate(names)}
        self._folded: dict[str, list[str]] = {}
        for name in names:
            self._folded.setdefault(_fold(name), []).append(name)

    def find(self, name: str) -> str | None:
        """Returns the column of that name, or a unique match ignoring case and blanks, or None."""
        if name in self._places:
            return name
        alike = self._folded.get(_fold(name), [])
        return alike[0] if len(alike) == 1 else None

    def resolve(self, entries: Iterable[str], lenient: bool = False) -> tuple[str, ...]:
        """Returns the columns that names, lists and ranges mean. `lenient` skips unknown ones."""
        found: list[str] = []
        for entry in entries:
            if lenient and self.find(entry) is None and ".." not in entry and "," not in entry:
                continue  # wording the error would search all names for a close one
            try:
                found += self._expand(entry)
            except BuildError:
                if not lenient:
                    raise
        return tuple(dict.fromkeys(found))

    def spread(self, values: Mapping[str, T], lenient: bool = False) -> dict[str, T]:
        """Returns `values` keyed by the columns that its keys mean. A later entry wins."""
        pairs = values.items()
        return {name: value for key, value in pairs for name in self.resolve([key], lenient)}

    def _expand(self, entry: str) -> Sequence[str]:
        if (found := self.find(entry)) is not None:
            return [found]
        if "," in entry and self.resolve(parts := entry.split(","), lenient=True):
            return self.resolve(parts)
        if ".." not in entry:
            return [self._one(entry)]
        first, _, last = entry.partition("..")
        start, stop = self._places[self._one(first)], self._places[self._one(last)]
        if start > stop:
            raise BuildError(f'The range {entry} is empty: "{last}" comes before "{first}".')
        return self._names[start : stop + 1]

    def _one(self, name: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(_fold(name), self._folded, n=1)
        nearest = " or ".join(f'"{one}"' for one in self._folded[close[0]]) if close else ""
        hint = f" Did you mean {nearest}?" if nearest else ""
        raise BuildError(
            f'There is no column "{name}".{hint}\nThe columns are {quote_names(self._names)}.'
            + (_UNNAMED if self._names[:2] in (("c0",), ("c0", "c1")) else "")
        )


_UNNAMED = " If the first row holds their names, use --header. To name them, use --column-names."


class KeyOrder:
    """A single order for all keys, merged from records that each have only some of them."""

    def __init__(self) -> None:
        self._previous: dict[str | None, str | None] = {None: None}  # a ring; None is its end

    def __contains__(self, key: str) -> bool:
        return key in self._previous

    def add(self, keys: Sequence[str]) -> None:
        """Puts each new key just before the key that follows it in `keys`, or else at the end."""
        previous, following = self._previous, None
        for key in reversed(keys):
            if key not in previous:
                previous[key], previous[following] = previous[following], key
            following = key

    def keys(self) -> tuple[str, ...]:
        backwards, key = [], None
        while (key := self._previous[key]) is not None:
            backwards.append(key)
        return tuple(reversed(backwards))


def quote_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(f'"{name}"' for name in names[:_LISTED]) + more


def differences(usual: Sequence[str], other: Sequence[str]) -> list[str]:
    """Returns how `other` differs from `usual`, as phrases such as `lacks "a"`, `adds "b"`."""
    return [
        f"{verb} {quote_names(only)}"
        for verb, names, known in (("lacks", usual, set(other)), ("adds", other, set(usual)))
        if (only := [name for name in names if name not in known])
    ]


def _fold(name: str) -> str:
    return name.strip().casefold()
