"""The questions that a build asks of its basis, with the answers for a first build."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import pyarrow as pa

import readers
from beam_jobs.basis import renumbering
from beam_jobs.basis.dataset import EarlierDataset
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.schema import Earlier
from beam_jobs.examples.step import Step
from beam_jobs.options.resolve import resolve
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import SettledTypes, Spec
from beam_jobs.output.folder import BuildFolder, read_manifest
from beam_jobs.partitioning.split_methods import Carried
from readers import FileGroup, InputSchema
from tfrecord_io.manifest import MANIFEST_NAME, Manifest
from tfrecord_io.storage import FileStatus


class Basis:
    """A first build decides everything from its input. `Like` and `Append` override that."""

    def spec(self, given: Settings) -> Spec:
        """Returns the options, with any that are inherited."""
        return resolve(given)

    def explained(self, message: str) -> str:
        """Returns an error or warning, with any extra advice for --like or --append."""
        return message

    # Which files

    def prepare(self, spec: Spec, folder: BuildFolder) -> None:
        """Runs on the launcher, before the job. Raises NothingNew if there is nothing to build."""

    def files(self, spec: Spec, folder: BuildFolder) -> list[FileGroup]:
        return list(readers.list_inputs(spec.reading, folder.is_dataset_file))

    def copies(self, files: pa.Table, sample: pa.Table, chain: Chain, spec: Spec) -> pa.Table:
        """Returns the files to skip, given the input's fingerprints.

        Called only if the basis `extends` a dataset. Raises if the input can't be added.
        """
        raise NotImplementedError

    # Which types, classes and examples

    @property
    def types(self) -> SettledTypes:
        return SettledTypes()

    @property
    def earlier(self) -> Earlier | None:
        """The classes and splits that are already decided."""
        return None

    def may_lack_join(self, spec: Spec) -> bool:
        """Returns whether a joined table of labels is allowed to match no input row."""
        return False

    def sequence_steps(self) -> list[Step]:
        """Returns the steps to run on a sequence's rows once --sequence-id has grouped them."""
        return []

    def series_steps(self, spec: Spec) -> list[Step]:
        """Returns the steps for the rows of series that are cut into periods."""
        return []

    def example_steps(self) -> list[Step]:
        """Returns the steps for finished examples."""
        return []

    def adapted(
        self, chain: Chain, joined: Sequence[InputSchema], unmatched: Set[int], spec: Spec
    ) -> Chain:
        """Returns the chain without what this input lacks, or raises BuildError if it is needed.

        `unmatched` has the indices of the joined tables that match no input row.
        """
        return chain

    # Which split state

    def carried(self) -> Carried:
        """Returns the split rule and the counts from which this build continues."""
        return Carried()

    def held_groups(self) -> Iterator[pa.Table]:
        """Yields the groups of --group-by that earlier builds have recorded, a part at a time."""
        return iter(())

    def has_periods(self, spec: Spec, suggested: bool) -> bool:
        """Returns whether time splits cut through sequences, given what the input suggests."""
        return suggested

    # Which transform

    @property
    def fitted_dataset(self) -> EarlierDataset | None:
        """The dataset whose saved transform is reused, or None if this build fits its own."""
        return None

    def with_tokenizers(self, spec: Spec, folder: BuildFolder) -> Spec:
        """Returns the options with the path of each pretrained tokenizer."""
        from beam_jobs.output.tokenizers import with_saved_tokenizers  # and their library

        return with_saved_tokenizers(spec, folder)

    # How to publish

    @property
    def extends(self) -> FileStatus | None:
        """The manifest that must be unchanged when this build replaces it."""
        return None

    def copy_files(self, manifest: Manifest, folder: BuildFolder) -> None:
        """Copies the files that the manifest lists but this build did not write."""

    def earlier_rejects(self) -> bytes:
        """Returns the lines with which rejects.jsonl starts."""
        return b""

    def to_publish(self, manifest: Manifest, carried: Carried, folder: BuildFolder) -> Manifest:
        """Returns the dataset's manifest, given that of this build alone."""
        if not (folder.overwrite and (old := read_manifest(f"{folder.output}/{MANIFEST_NAME}"))):
            return manifest
        changes = renumbering.warnings(old, manifest, folder.output)
        return replace(manifest, warnings=(*manifest.warnings, *changes))

    def news(self, manifest: Manifest) -> Manifest:
        """Returns the manifest with only this build's warnings and rejects."""
        return manifest

    def unchanged(self) -> Manifest | None:
        """Returns the dataset's current manifest, for a build that found nothing new."""
        return None
