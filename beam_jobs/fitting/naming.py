"""From the names in a fitting flag to the stored features, or channels, that they mean."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from beam_jobs.shaping.catalog import Catalog, shown
from readers.errors import BuildError
from readers.names import Names
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class Place:
    """A stored feature, or one of the columns that it is made of."""

    feature: str
    member: str | None = None


class Places:
    """A feature answers to its stored name, to its column's, and to those of its channels."""

    def __init__(
        self,
        catalog: Catalog,
        features: Mapping[str, Feature],
        origins: Mapping[str, str],
        label: str | None,
    ) -> None:
        self._label = label and shown(label)
        self.members = {
            name: feature.channels or catalog.stacks.get(origins[name], ())
            for name, feature in features.items()
        }
        # In the input's order, which is the one that a range follows.
        self._meanings: dict[str, list[Place]] = {shown(name): [] for name in catalog.columns}
        for name, members in self.members.items():
            for member in members:
                self._meanings.setdefault(member, []).append(Place(name, member))
        for name, origin in origins.items():
            self._meanings[shown(origin)].append(Place(name))
        for name, origin in origins.items():
            if origin != name:  # a stack, source or target outranks a column of the same name
                self._meanings[name] = [Place(name)]
        self._names = Names(list(self._meanings))

    def has(self, name: str) -> bool:
        return self._names.find(name) is not None

    def find(self, flag: str, entries: Iterable[str]) -> Iterator[Place]:
        """A range passes over the label, and over columns that are not stored."""
        for entry in entries:
            try:
                names = self._names.resolve([entry])
            except BuildError as error:
                raise BuildError(f"{flag}: {error}") from None
            places = [place for name in names for place in self._meanings[name]]
            if not places and names == (self._label,):
                raise BuildError(
                    f'{flag} names the label "{self._label}", which is stored as class indices. '
                    "For a number or text to predict, use --target in place of --label."
                )
            if not places:
                raise BuildError(
                    f'{flag} names "{entry}", which is not stored. Store it with --select or '
                    f"--context, or leave it out of {flag}."
                )
            yield from places
