"""--like: a new dataset that is read, shaped and transformed as an earlier one was."""

import os
from collections.abc import Sequence, Set
from dataclasses import replace
from fractions import Fraction

from beam_jobs.basis import conform
from beam_jobs.basis.following import Following, merged
from beam_jobs.basis.misfits import RejectNewClasses
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.step import Step
from beam_jobs.options.flags import FLAGS, SPLIT_METHODS
from beam_jobs.options.resolve import implied
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import Spec
from beam_jobs.options.splitting import ALL, IDLE, IN_ORDER
from beam_jobs.options.values import texts
from beam_jobs.output.folder import TOKENIZERS_NAME, TRANSFORM_NAME, BuildFolder
from beam_jobs.partitioning.split_methods import Carried
from readers import InputSchema
from tfrecord_io import storage
from tfrecord_io.manifest import Manifest
from tfrecord_io.schema import METADATA_ROLES


class Like(Following):
    """Follows a dataset. The input may lack the label, the target and the metadata."""

    how_to_rebuild = "To make that change, rebuild the original dataset, or leave out --like."

    def spec(self, given: Settings) -> Spec:
        own = self._own_settings()
        asked = {k: value for k, value in implied(given).items() if k == "split_column"} | given
        rules = {key: flag.inherited.like for key, flag in FLAGS.items()}
        self._refuse_changes(asked, own)
        settings = merged(asked, {k: own[k] for k in own if rules.get(k, "dropped") != "dropped"})
        # The columns that divided the dataset keep their roles, so no model gets them as input.
        ousted = (own[k] for k in SPLIT_METHODS if own.get(k) not in (None, settings.get(k)))
        if ids := [
            *own.get("id", ()),
            *(name for name in asked.get("id", ()) if name not in self._inputs()),
            *(n for o in ousted for n in texts(o)),
        ]:
            settings["id"] = tuple(dict.fromkeys(ids))
        else:
            settings.pop("id", None)
        if conditions := self.carried().step_conditions:
            settings.setdefault("where", " and ".join(f"({each})" for each in conditions))
        if idle := [key for key in SPLIT_METHODS if key in own and key not in asked]:
            settings[IDLE] = idle
        if "input" in asked and not asked.keys() & {"splits", "folds", *SPLIT_METHODS}:
            settings["splits"] = {ALL: Fraction(1)}
            is_balanced = asked.get("balance", "none") != "none" or "per_label" in asked
            if not (
                is_balanced or "split_input" in asked or asked.get("shard_layout") == "by-label"
            ):
                settings[IN_ORDER] = True
        spec = self._resolved(settings, given)
        return replace(spec, settings=spec.settings | {"like": self.dataset.folder})

    def may_lack_join(self, spec: Spec) -> bool:
        return bool(spec.joins) and "join" not in spec.given

    def example_steps(self) -> list[Step]:
        return [*super().example_steps(), RejectNewClasses(self.dataset.classes)]

    def adapted(
        self, chain: Chain, joined: Sequence[InputSchema], unmatched: Set[int], spec: Spec
    ) -> Chain:
        schema, found, absent = chain.schema, chain.input, conform.absent_columns(chain, joined)
        conform.check_input(chain, absent, spec, self.dataset)
        if (answers := conform.answers(schema)) & found.columns.keys() <= found.empty:
            absent |= answers & found.empty  # as a file to be scored often has them
        needs = conform.needed(schema, self._inputs(), spec, self.dataset)
        for each in (schema.joins[number] for number in unmatched):
            if set(needs).isdisjoint(each.offers):  # a table of labels, which knows no new row
                absent.update(each.offers)
        return conform.without(chain, absent, needs, spec, self.dataset)

    def carried(self) -> Carried:
        """Returns the earlier dataset's gaps, spacing and step conditions, but no counts."""
        earlier = self.dataset.carried()
        kept = {key: getattr(earlier, key) for key in ("gaps", "spacing", "step_conditions")}
        return Carried(**kept)

    def has_periods(self, spec: Spec, suggested: bool) -> bool:
        """Returns whether the earlier dataset had periods, unless this build has a split flag."""
        is_recorded = self.dataset.manifest.settled and not spec.splitting.by
        return self.dataset.carried().periods is not None if is_recorded else suggested

    def copy_files(self, manifest: Manifest, folder: BuildFolder) -> None:
        """Copies the transform and the tokenizers, so that the new dataset stands alone."""
        if manifest.transform:
            storage.copy_folder(self.dataset.transform_folder, folder.path(TRANSFORM_NAME))
        for saved in {os.path.dirname(t.path) for t in self.dataset.manifest.tokenizers.values()}:
            storage.copy_folder(f"{self.dataset.folder}/{saved}", folder.path(TOKENIZERS_NAME))

    def _inputs(self) -> list[str]:
        """Returns the features that a model takes, before the transform."""
        optional = (*METADATA_ROLES, "target")
        return [name for name, each in self.dataset.raw.items() if each.role not in optional]
