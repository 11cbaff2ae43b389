"""--append: new files become more shards of the dataset in the output folder."""

import pickle
from dataclasses import replace

import numpy as np

from beam_jobs.basis import addition, conform, inputs
from beam_jobs.basis.dataset import reading_part
from beam_jobs.basis.following import INPUTS, Following, merged
from beam_jobs.basis.misfits import RejectHeldSequences
from beam_jobs.counting.sparse_counts import SparseCounts
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.schema import Earlier
from beam_jobs.examples.step import Step
from beam_jobs.messages import tell
from beam_jobs.options.flags import FLAGS
from beam_jobs.options.resolve import inputs_of
from beam_jobs.options.roles import LABEL, SEQUENCE_ID, SPLIT_BY_HASH
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import has_folder_splits, plan_splitting
from beam_jobs.output.folder import BuildFolder
from beam_jobs.output.manifest import summarise_lengths
from beam_jobs.partitioning.split_methods import Carried
from readers import FileGroup, InputSchema
from readers.errors import BuildError, UsageError
from readers.options import FRAME, ROWS
from readers.values.forms import is_time
from tfrecord_io import storage
from tfrecord_io.manifest import Manifest
from tfrecord_io.storage import FileStatus

#: What --append needs of `settled/`, for a dataset that was built with each of these flags.
_RECORDS = {
    "group_by": "the split of each group",
    "split_by_time": "the times at which its splits change",
    "sequence_id": "the ids of its sequences",
}


class Append(Following):
    """Adds to a dataset. The input needs every column, and may bring new classes."""

    def spec(self, given: Settings) -> Spec:
        own, manifest = self._own_settings(), self.dataset.manifest
        self._check_can_grow(own)
        fixed = {key for key, flag in FLAGS.items() if flag.inherited.append == "fixed"}
        self._refuse_changes(given, own, fixed)
        inherited = {k: own[k] for k in own if not (k in INPUTS and given.keys() & INPUTS)}
        patterns = {*inherited.get("input", ()), *dict(inherited.get("split_input", ())).values()}
        if patterns & {FRAME, ROWS}:
            raise UsageError(
                "the dataset was not built from files alone, so say what to add with --input."
            )
        spec = self._resolved(merged(given, inherited), given)
        first = plan_splitting(own, inputs_of(own))
        is_shared = list(first.shares) == list(manifest.splits)[: len(first.shares)]
        shares, whole = first.shares if is_shared else {}, first.whole + spec.splitting.whole
        splitting = replace(first, shares=shares, whole=tuple(dict.fromkeys(whole)))
        reading = replace(spec.reading, folder_splits=self._has_folder_splits())
        return replace(spec, splitting=splitting, reading=reading)

    def prepare(self, spec: Spec, folder: BuildFolder) -> Manifest | None:
        """Chooses the new files, since with none the launcher starts no job."""
        is_named = not spec.given.isdisjoint({"input", "split_input"})
        new = inputs.new_files(super().files(spec, folder), self.dataset, is_named)
        storage.write_bytes(_chosen(folder), pickle.dumps(new.groups))
        for warning in () if new.groups else new.warnings:  # or the addition would report them
            tell("warning", warning)
        return None if new.groups else self.dataset.whole_manifest()

    def files(self, spec: Spec, folder: BuildFolder) -> list[FileGroup]:
        return pickle.loads(storage.read_bytes(_chosen(folder)))

    @property
    def earlier(self) -> Earlier:
        dataset, manifest = self.dataset, self.dataset.manifest
        return Earlier(
            dataset.flag, dataset.classes, tuple(manifest.splits), manifest.training_split
        )

    def sequence_steps(self) -> list[Step]:
        return [RejectHeldSequences(self.dataset)]

    def adapted(
        self, chain: Chain, joined: InputSchema | None, is_matched: bool, spec: Spec
    ) -> Chain:
        schema, absent = chain.schema, conform.absent_columns(chain, joined)
        conform.check_input(chain, absent, spec, self.dataset)
        _check_time_forms(chain, spec)
        needs = conform.needed(schema, self.dataset.raw, spec, self.dataset)
        needs += sorted(
            conform.sources(schema, schema.roles[LABEL] if self.dataset.classes else ())
        )
        return conform.without(chain, absent, needs, spec, self.dataset)

    def carried(self) -> Carried:
        return self.dataset.carried()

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
        counts = {n: SparseCounts(*np.array(each, np.int64)) for n, each in carried.lengths.items()}
        lengths = {name: summarise_lengths(each) for name, each in counts.items()}
        return addition.extended(self.dataset.whole_manifest(), manifest, lengths)

    def news(self, manifest: Manifest) -> Manifest | None:
        old = self.dataset.manifest
        if manifest.additions == old.additions:
            return None
        rejects = None if manifest.rejects == old.rejects else manifest.rejects
        return replace(manifest, warnings=manifest.additions[-1].warnings, rejects=rejects)

    def _has_folder_splits(self) -> bool:
        """Returns whether the dataset was given no split flag, so that folders may name splits."""
        return has_folder_splits(dict(self.dataset.manifest.options))

    def _check_can_grow(self, own: Settings) -> None:
        for flag in (flag for key, flag in FLAGS.items() if flag.bars_append and key in own):
            raise UsageError(
                f"--append can't add to a dataset that was built with {flag.name}: "
                f"{flag.bars_append}. Build it anew from all the files; --like keeps its classes "
                "and token ids."
            )
        for key in () if self.dataset.manifest.settled else filter(own.__contains__, _RECORDS):
            raise UsageError(
                f"--append needs {_RECORDS[key]}, which the release that built this dataset with "
                f"{FLAGS[key].name} did not record. Build it anew, once, with --overwrite."
            )


def _chosen(folder: BuildFolder) -> str:
    return f"{folder.scratch.folder}/new-files.pickle"


def _check_time_forms(chain: Chain, spec: Spec) -> None:
    """Refuses a time in a label, id or hash that is not written as the dataset's are."""
    schema, found = chain.schema, chain.input.columns
    roles = [LABEL, SEQUENCE_ID] + [SPLIT_BY_HASH] * (spec.splitting.by == SPLIT_BY_HASH)
    for name in (name for role in roles for name in schema.roles[role] if name in found):
        had, form = schema.fields[name].form, found[name].form
        if is_time(had) and is_time(form) and had != form:
            raise BuildError(
                f'Column "{name}" has times in the form {form}, and in the dataset {had}, so equal '
                "ones would not be recognised. Give them in the dataset's form or unit."
            )
