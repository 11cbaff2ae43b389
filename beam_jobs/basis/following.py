"""What --like and --append share: the dataset's options, types and transform apply."""

import json
import os
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar

from beam_jobs.basis.dataset import EarlierDataset
from beam_jobs.basis.interface import Basis
from beam_jobs.basis.misfits import MatchFeatures
from beam_jobs.examples.schema import Earlier
from beam_jobs.examples.step import Step
from beam_jobs.options.flags import FLAGS, OF_BUILD, OF_FILES, OF_RUN
from beam_jobs.options.resolve import implied, resolve
from beam_jobs.options.settings import Settings, check_needs, converted
from beam_jobs.options.spec import SettledTypes, Spec, TokenizerSource
from beam_jobs.options.splitting import IDLE, IN_ORDER
from beam_jobs.options.values import InMemory
from beam_jobs.output.folder import BuildFolder, tokenizer_paths
from readers.errors import UsageError
from tfrecord_io.manifest import SavedTokenizer

INPUTS = {"input", "split_input", "target_input"}


@dataclass(frozen=True)
class Following(Basis):
    """A build that follows an earlier dataset."""

    dataset: EarlierDataset

    how_to_rebuild: ClassVar[str]

    @property
    def types(self) -> SettledTypes:
        return self.dataset.types

    @property
    def earlier(self) -> Earlier:
        channels = tuple(name for each in self.dataset.raw.values() for name in each.channels)
        return Earlier(self.dataset.flag, self.dataset.classes, channels)

    @property
    def fitted_dataset(self) -> EarlierDataset:
        return self.dataset

    def example_steps(self) -> list[Step]:
        return [MatchFeatures(self.dataset)]

    def with_tokenizers(self, spec: Spec, folder: BuildFolder) -> Spec:
        """Returns the spec with the earlier dataset's saved tokenizers."""
        saved = self.dataset.manifest.tokenizers.values()
        entries, found = {os.path.basename(each.path): each for each in saved}, {}
        for number, name in enumerate(dict.fromkeys(t.name for t in spec.tokenizers.values())):
            path, vocabulary = map(folder.relative, tokenizer_paths(number))
            # It lacks one only if it lacks that feature, which is then not made here either.
            had = entries.get(os.path.basename(path), SavedTokenizer("", "", 0))
            entry = SavedTokenizer(
                path, vocabulary, had.size, had.pad_id, space_first=had.space_first
            )
            found[name] = TokenizerSource(
                name, path=f"{self.dataset.folder}/{had.path}", saved=entry
            )
        return replace(spec, tokenizers={c: found[t.name] for c, t in spec.tokenizers.items()})

    def explained(self, message: str) -> str:
        """Returns the message, plus how to rebuild if it advises a flag that can't change."""
        advice = re.split(r"\.\s", message, maxsplit=1)[1:]  # the first sentence is the problem
        named = set(re.findall(r"--[a-z-]+", "".join(advice)))
        if kept := [FLAGS[key].name for key in self._fixed() if FLAGS[key].name in named]:
            flags = " and ".join(kept)
            return f"{message}\n{self.dataset.flag} can't change {flags}. {self.how_to_rebuild}"
        if self.extends and "--overwrite" in named:
            return f"{message}\n{self.how_to_rebuild}"
        return message

    def _fixed(self) -> list[str]:
        """Returns the keys of the flags that must stay as the dataset has them."""
        rule = self.dataset.flag.removeprefix("--")
        fixed = [key for key, flag in FLAGS.items() if getattr(flag.inherited, rule) == "fixed"]
        return fixed if "map" in self.dataset.manifest.options else [*fixed, "map"]

    def _own_settings(self) -> Settings:
        """Returns the dataset's build settings, except for those that apply to a single run."""
        options, path = self.dataset.manifest.options, self.dataset.status.path
        own = {k: options[k] for k in options if k in FLAGS and FLAGS[k].inherited != OF_RUN}
        try:
            if "shape" in own:
                own["shape"] = {n: [size or -1 for size in s] for n, s in own["shape"].items()}
            if "splits" in own:  # they were recorded as floats
                exact = (Fraction(each).limit_denominator(10**9) for each in own["splits"].values())
                own["splits"] = dict(zip(own["splits"], map(str, exact), strict=True))
            settings = converted(own)
        except (UsageError, AttributeError, TypeError, ValueError) as error:
            raise UsageError(f"the options in {path} can't be used: {error}") from None
        if not own.keys() & INPUTS:
            raise UsageError(f"{path} doesn't say how its input was read.")
        settings |= {key: options[key] for key in (IDLE, IN_ORDER) if key in options}
        return implied(settings) | settings

    def _refuse_changes(self, given: Settings, own: Settings) -> None:
        folder = self.dataset.folder
        if (named := self.dataset.manifest.options.get("map")) and "map" not in given:
            raise UsageError(
                f"{folder} was built with --map {named}. Code named in a dataset is never run "
                "automatically, so give --map again."
            )
        for key in sorted(given.keys() & self._fixed()):
            flag, had = FLAGS[key].name, own.get(key, FLAGS[key].default)
            if _shown(given[key]) != _shown(had):
                was = f"without {flag}" if had is None else f"with {flag} {_shown(had)}"
                raise UsageError(
                    f"{self.dataset.flag} reuses the options of {folder}, which was built {was}. "
                    f"Leave {flag} out, or build a new dataset."
                )

    def _resolved(self, settings: Settings, given: Settings) -> Spec:
        return replace(resolve(settings, self.types), given=frozenset(given))


def merged(given: Settings, own: Settings) -> Settings:
    """Returns the given settings, and the inherited ones that they don't replace."""
    settings = {k: own[k] for k in own if not any(_are_rivals(k, new) for new in given)} | given
    # These say how values are written, and the earlier ways still hold.
    if "na_values" in own:
        settings["na_values"] = tuple(dict.fromkeys((*own["na_values"], *settings["na_values"])))
    if "label_map" in own:
        settings["label_map"] = own["label_map"] | settings["label_map"]
    if "format" not in given and all(isinstance(x, InMemory) for x in given.get("input", [0])):
        settings.pop("format", None)
    check_needs({key: settings[key] for key in settings if key != "splits" or key in given})
    return settings


def _are_rivals(old: str, new: str) -> bool:
    """Whether a given flag replaces an inherited flag, as --header replaces --no-header."""
    if old not in FLAGS or not {FLAGS[old].inherited, FLAGS[new].inherited} <= {OF_FILES, OF_BUILD}:
        return False
    return old in FLAGS[new].excludes or new in FLAGS[old].excludes


def _shown(value: Any) -> str:
    return json.dumps(value, default=float, ensure_ascii=False)
