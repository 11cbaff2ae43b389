"""--append: new files become more shards of the dataset in the output folder."""

import pickle
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_jobs.basis import addition, conform, inputs, repeats
from beam_jobs.basis.dataset import GROUPS_NAME, LAST_STEPS_NAME, ROWS_NAME, reading_part
from beam_jobs.basis.following import INPUTS, Following, merged
from beam_jobs.basis.misfits import RejectHeldSequences
from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.schema import Earlier
from beam_jobs.examples.step import Step
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.resolve import inputs_of
from beam_jobs.options.roles import LABEL, SEQUENCE_ID, SPLIT_BY_HASH
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import has_folder_splits, plan_splitting
from beam_jobs.output import also_in_training
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.manifest import summarise_lengths
from beam_jobs.partitioning.split_methods import Carried
from beam_jobs.steps.sequences.continuing import ContinueSeries
from readers import FileGroup, InputSchema
from readers.errors import BuildError, NothingNew, UsageError
from readers.options import FRAME, ROWS
from readers.values.forms import is_time_form
from tfrecord_io import storage
from tfrecord_io.dataset_files import EDITED
from tfrecord_io.manifest import Manifest
from tfrecord_io.storage import FileStatus


class Append(Following):
    """Adds to a dataset. The input needs every column, and may bring new classes."""

    how_to_rebuild = (
        "To rebuild the dataset, run its first command on all the files, with --overwrite."
    )

    def spec(self, given: Settings) -> Spec:
        own, manifest = self._own_settings(), self.dataset.manifest
        self._check_can_grow(own)
        self._refuse_changes(given, own)
        inherited = {k: own[k] for k in own if not (k in INPUTS and given.keys() & INPUTS)}
        patterns = {*inherited.get("input", ()), *dict(inherited.get("split_input", ())).values()}
        if patterns & {FRAME, ROWS}:
            raise UsageError(
                "the dataset was not built from files alone, so say what to add with --input."
            )
        spec = self._resolved(merged(given, inherited), given)
        first = plan_splitting(own, inputs_of(own))
        # Names go on deciding the splits only where they have decided all of them.
        is_named = has_folder_splits(own) and not self.carried().has_divided
        is_shared = (
            not is_named and list(first.shares) == list(manifest.splits)[: len(first.shares)]
        )
        shares, whole = first.shares if is_shared else {}, first.whole + spec.splitting.whole
        splitting = replace(first, shares=shares, whole=tuple(dict.fromkeys(whole)))
        reading = replace(
            spec.reading, folder_splits=is_named, earlier_splits=tuple(manifest.splits)
        )
        return replace(spec, splitting=splitting, reading=reading)

    def prepare(self, spec: Spec, folder: BuildFolder) -> None:
        """Lists the new files before the job starts. Raises NothingNew if there are none."""
        listed, held = super().files(spec, folder), inputs.held_files(self.dataset)
        groups, copies = inputs.files_to_read(listed, held, self.dataset.manifest.inputs["files"])
        warnings = [inputs.copies_warning(copies)] if copies else []
        if not groups:
            raise NothingNew(*warnings)
        is_named = not spec.given.isdisjoint({"input", "split_input"})
        if not is_named and sum(len(g.paths) for g in groups) == sum(len(g.paths) for g in listed):
            inputs.check_working_folder(held, self.dataset)
        if self._pools_unasked(spec):
            splits = self.dataset.manifest.splits
            inputs.check_none_held_out(groups, held, spec.reading.per_file, splits)
        groups[0] = replace(groups[0], warnings=(*groups[0].warnings, *warnings))
        storage.write_bytes(_chosen(folder), pickle.dumps(groups))

    def files(self, spec: Spec, folder: BuildFolder) -> list[FileGroup]:
        return pickle.loads(storage.read_bytes(_chosen(folder)))

    def copies(self, files: pa.Table, sample: pa.Table, chain: Chain, spec: Spec) -> pa.Table:
        held, schema = inputs.held_files(self.dataset), chain.schema
        are_samples = spec.reading.per_file or "bytes" in chain.input.formats
        is_copy = inputs.copies_among(files, held, are_samples)
        copies = files.filter(is_copy)
        if is_copy.all():
            raise NothingNew(inputs.copies_warning(inputs.names(copies)))
        # Ids count separately in each named split, and those of paths can be renamed.
        has_own_ids = not any(schema.fields[name].from_path for name in schema.roles[SEQUENCE_ID])
        has_names = spec.splitting.whole or not spec.splitting.shares
        checks = chain.of_kinds(RejectHeldSequences) or self._last_steps()
        is_checked = checks and has_own_ids and not has_names  # by a step, and so exactly
        if "allow_repeats" not in spec.settings:
            sample = sample.filter(~np.isin(sample["file"], copies["file"]))
            samples = () if is_checked else self.dataset.settled_tables(ROWS_NAME, is_optional=True)
            repeats.check_rows(files.filter(~is_copy), sample, held, samples)
        return copies

    @property
    def earlier(self) -> Earlier:
        manifest = self.dataset.manifest
        splits, training = tuple(manifest.splits), manifest.training_split
        return replace(super().earlier, splits=splits, training_split=training)

    def sequence_steps(self) -> list[Step]:
        return [RejectHeldSequences(self.dataset)]

    def series_steps(self, spec: Spec) -> list[Step]:
        allows_ties = "allow_repeats" in spec.settings
        return [ContinueSeries(self._last_steps(), allows_ties, self.carried().map_spans_rows)]

    def adapted(
        self, chain: Chain, joined: Sequence[InputSchema], unmatched: Set[int], spec: Spec
    ) -> Chain:
        schema, absent = chain.schema, conform.absent_columns(chain, joined)
        conform.check_input(chain, absent, spec, self.dataset)
        _check_time_forms(chain, spec)
        for name, column in chain.input.columns.items() if self._pools_unasked(spec) else ():
            if column.has_held_out and not schema.fields[name].has_held_out:
                raise BuildError(
                    f'column "{name}" names a held-out split, but the dataset divides its input by '
                    "shares, so most of those rows would be trained on.\nRebuild the dataset with "
                    "--overwrite, so that the column decides the splits."
                )
        needs = conform.needed(schema, self.dataset.raw, spec, self.dataset)
        needs += sorted(
            conform.sources(schema, schema.roles[LABEL] if self.dataset.classes else ())
        )
        return conform.without(chain, absent, needs, spec, self.dataset)

    def carried(self) -> Carried:
        return self.dataset.carried()

    def held_groups(self) -> Iterator[pa.Table]:
        return self.dataset.settled_tables(GROUPS_NAME, is_optional=True)

    def has_periods(self, spec: Spec, suggested: bool) -> bool:
        return self.carried().periods is not None

    @property
    def extends(self) -> FileStatus:
        return self.dataset.status

    def earlier_rejects(self) -> bytes:
        if not self.dataset.manifest.rejects:
            return b""
        with reading_part(path := f"{self.dataset.folder}/{self.dataset.manifest.rejects}"):
            return storage.read_bytes(path)

    def to_publish(self, manifest: Manifest, carried: Carried, folder: BuildFolder) -> Manifest:
        held = self.dataset.whole_manifest()
        is_unsampled = not storage.status(self.dataset.settled(ROWS_NAME)[0])
        if is_unsampled and not (folder.plan_only or "allow_repeats" in manifest.options):
            repeats.check_examples(held, manifest, folder.output)
        counts = {n: SparseCounts(*np.array(each, np.int64)) for n, each in carried.lengths.items()}
        lengths = {name: summarise_lengths(each) for name, each in counts.items()}
        return addition.extended(held, manifest, lengths)

    def news(self, manifest: Manifest) -> Manifest:
        rejects = None if manifest.rejects == self.dataset.manifest.rejects else manifest.rejects
        warnings = (*manifest.additions[-1].warnings, *also_in_training.warnings(manifest))
        return replace(manifest, warnings=warnings, rejects=rejects)

    def unchanged(self) -> Manifest:
        return self.dataset.whole_manifest()

    def _last_steps(self) -> tuple[str, ...]:
        """Returns the files in which earlier builds saved the last rows of each series."""
        return tuple(filter(storage.status, self.dataset.settled(LAST_STEPS_NAME)))

    def _pools_unasked(self, spec: Spec) -> bool:
        """Whether the dataset is split by shares only because its first input named no splits."""
        options = dict(self.dataset.manifest.options)
        return has_folder_splits(options) and bool(spec.splitting.shares)

    def _check_can_grow(self, own: Settings) -> None:
        advice = (
            f"{self.how_to_rebuild} To keep its classes and token ids, add --like DATASET and "
            "--splits."
        )
        for flag in (flag for key, flag in FLAGS.items() if flag.bars_append and key in own):
            raise UsageError(
                f"--append can't add to a dataset that was built with {flag.name}: "
                f"{flag.bars_append}.\n{advice}"
            )
        if not self.dataset.manifest.settled:
            raise UsageError(
                "--append needs to know which files and rows the dataset holds, and the release "
                f"that built it did not record them.\n{advice}"
            )
        if self.dataset.manifest.is_edited:  # an addition would give the change a new checksum
            raise BuildError(f"{self.dataset.status.path} {EDITED}.")


def _chosen(folder: BuildFolder) -> str:
    return f"{folder.scratch.folder}/new-files.pickle"


def _check_time_forms(chain: Chain, spec: Spec) -> None:
    """Raises if a time in a label, id or hash key is not written in the dataset's format."""
    schema, found = chain.schema, chain.input.columns
    roles = [LABEL, SEQUENCE_ID] + [SPLIT_BY_HASH] * (spec.splitting.by == SPLIT_BY_HASH)
    for name in (name for role in roles for name in schema.roles[role] if name in found):
        had, form = schema.fields[name].form, found[name].form
        if is_time_form(had) and is_time_form(form) and had != form:
            raise BuildError(
                f'Column "{name}" has times in the form {form}, but the dataset has {had}, so '
                "equal times would not match. Write the new times in the dataset's form or unit."
            )
