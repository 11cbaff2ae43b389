"""Resolves the names in a fitted flag to stored features or channels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from beam_jobs.options import values
from readers import Names
from readers.errors import BuildError
from readers.faults import shell_flag, type_flag
from readers.rows import Column
from tfrecord_io.schema import Feature

PAIR = ("source", "target")


@dataclass(frozen=True)
class FeatureRef:
    """A stored feature, or one of the columns that it is made of."""

    feature: str
    member: str | None = None


class FeatureNames:
    """Looks up a feature by its stored name, its column's name or a channel's name."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        members: Mapping[str, tuple[str, ...]],  # the channels or stacked columns of each feature
        origins: Mapping[str, str],  # the column of each feature
        label: str,
        stacks: Mapping[str, list[str]],  # the parts of those that have one-hot columns
        weight: str = "",
    ) -> None:
        self._weight = weight
        self.columns, self.members, self.origins, self._label = columns, members, origins, label
        # In the input's order, which is the one that a range follows.
        self._meanings: dict[str, list[FeatureRef]] = {name: [] for name in columns}
        for name in members:
            for member in members[name]:
                self._meanings.setdefault(member, []).append(FeatureRef(name, member))
        for name, origin in origins.items():
            self._meanings[origin].append(FeatureRef(name))
        for name, origin in origins.items():
            if origin != name or self.members[name]:  # these outrank a column of the same name
                self._meanings[name] = [FeatureRef(name)]
        self.stacks = stacks
        for name, parts in stacks.items():  # the name means its numbers, if it has any
            numeric = [part for part in parts if columns[part].dtype.startswith("float")]
            self._meanings[name] = list(map(FeatureRef, numeric or parts))
        self._names = Names(list(self._meanings))

    def add(self, meanings: Mapping[str, list[FeatureRef]]) -> None:
        """Adds names, each with the features or channels that it refers to."""
        self._meanings.update(meanings)
        self._names = Names(list(self._meanings))

    def has(self, name: str) -> bool:
        return self._names.find(name) is not None

    def find(self, flag: str, entries: Iterable[str]) -> Iterator[FeatureRef]:
        """Yields the features that names and ranges mean. A range skips what is not stored."""
        for entry in entries:
            try:
                names = self._names.resolve([entry])
            except BuildError as error:
                raise BuildError(f"{flag}: {error}") from None
            found = [ref for name in names for ref in self._meanings[name]]
            if not found and names == (self._label,):
                raise BuildError(
                    f'{flag} names the label "{self._label}", which is stored as class indices. To '
                    "predict a number or a text, use --target in place of --label."
                )
            if not found and names == (self._weight,):
                raise BuildError(
                    f'{flag} names the weight "{self._weight}", which is stored as it is. Leave '
                    f"it out of {flag}."
                )
            if not found:
                raise BuildError(
                    f'{flag} names "{entry}", which is not stored. Store it with --select, '
                    f"--context or --stack, or leave it out of {flag}."
                )
            yield from found

    def spread(
        self, flag: str, setting: Any, features: Mapping[str, Feature], by_channel: bool
    ) -> dict[str, tuple[Any, ...]]:
        """Returns, by feature, the flag's value for each channel, or None for an unnamed channel.

        `setting` is a list of names, which get True, or a mapping from names to values. If a
        channel is named twice, the last value wins.
        """
        asked = [(setting, True)]
        if isinstance(setting, Mapping):
            asked = [((k,) if self.has(k) else values.names(k), v) for k, v in setting.items()]
        by_member: dict[str, dict[str, Any]] = {}
        for entries, value in asked:
            for ref in self.find(flag, entries):
                members = self.members[ref.feature] or (ref.feature,)
                own = by_member.setdefault(ref.feature, dict.fromkeys(members))
                own |= dict.fromkeys(members if ref.member is None else [ref.member], value)
        found = {name: tuple(own.values()) for name, own in by_member.items()}
        for name, given in found.items():
            if by_channel and features[name].channels:
                continue
            if len(set(given)) > 1:
                shown = f"={next(filter(None, given))}" if isinstance(setting, Mapping) else ""
                raise BuildError(
                    f'{flag} names only some columns of "{name}", but applies only to a whole '
                    f"feature. Name the feature itself, as in {shell_flag(flag, name + shown)}."
                )
            found[name] = given[:1] * channel_count(features[name])
        return found

    def column(self, name: str) -> Column:
        """Returns the column, or the stack, that holds a feature."""
        return self.columns[self.origins[name]]

    def columns_of(self, name: str) -> list[str]:
        """Returns the columns that a feature is made of."""
        return [each for each in self.members[name] if each in self.columns] or [self.origins[name]]

    def retyping(self, name: str, dtype: str) -> str:
        """Returns the flags that read a feature's columns as this type, as typed in a shell."""
        return " ".join(
            type_flag(column, f"list:{dtype}" if self.columns[column].shape else dtype)
            for column in self.columns_of(name)
        )


def channel_count(feature: Feature) -> int:
    """Returns how many sets of statistics a feature has: the size of a fixed last axis, or 1."""
    return (feature.shape and feature.shape[-1]) or 1
