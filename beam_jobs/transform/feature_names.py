"""From the names in a fitting flag to the stored features, or channels, that they mean."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from readers import Names
from readers.errors import BuildError
from readers.rows import Column


@dataclass(frozen=True)
class FeatureRef:
    """A stored feature, or one of the columns that it is made of."""

    feature: str
    member: str | None = None


class FeatureNames:
    """A feature answers to its stored name, to its column's, and to those of its channels."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        members: Mapping[str, tuple[str, ...]],  # the channels or stacked columns of each feature
        origins: Mapping[str, str],  # the column of each feature
        label: str,
        stacks: Mapping[str, list[str]],  # the parts of those that have one-hot columns
    ) -> None:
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

    def call_channels(self, name: str, feature: str, channels: tuple[str, ...]) -> None:
        """Lets `name` mean these channels of the feature, or all of one that names none."""
        self._meanings[name] = [FeatureRef(feature, each) for each in channels or [None]]
        self._names = Names(list(self._meanings))

    def has(self, name: str) -> bool:
        return self._names.find(name) is not None

    def find(self, flag: str, entries: Iterable[str]) -> Iterator[FeatureRef]:
        """What these names and ranges mean. A range passes over what is not a feature."""
        for entry in entries:
            try:
                names = self._names.resolve([entry])
            except BuildError as error:
                raise BuildError(f"{flag}: {error}") from None
            found = [ref for name in names for ref in self._meanings[name]]
            if not found and names == (self._label,):
                raise BuildError(
                    f'{flag} names the label "{self._label}", which is stored as class indices. '
                    "For a number or text to predict, use --target in place of --label."
                )
            if not found:
                raise BuildError(
                    f'{flag} names "{entry}", which is not stored. Store it with --select, '
                    f"--context or --stack, or leave it out of {flag}."
                )
            yield from found
