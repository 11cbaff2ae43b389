"""What may be wrong with a dataset's values, and what to do about it."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfrecord_io.inspect.tables import example_noun, number, share
from tfrecord_io.profile import measures
from tfrecord_io.profile.sample import Sample
from tfrecord_io.profile.statistics import Description, plain
from tfrecord_io.profile.variables import Variable

KINDS = ("predicts_label", "identifier", "constant", "drift")  # the most serious first

#: A column predicts the label if it leaves at most this share of the error of a constant guess,
#: and that guess is wrong at least so many times.
_ERROR_LEFT, _LEAST_ERRORS = 0.05, 10
#: A column with more values than this can pick out the rows that held-out ones are copies of.
_FEW_VALUES = 100
#: An identifier differs in this share of at least so many examples.
_DISTINCT, _LEAST_EXAMPLES = 0.99, 50
#: In fewer examples than this, whole amounts such as incomes are all different by chance.
_SMALL_TABLE = 2000
#: Two distributions are far apart if this share of one would have to move. Normal distributions
#: are so when their means differ by about 0.8 deviations.
_FAR = 0.3


@dataclass(frozen=True)
class Finding:
    kind: str
    feature: str
    message: str


class Checks:
    """Looks for each kind of finding in the variables of one sample."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._manifest = sample, sample.manifest
        self._options, self._noun = self._manifest.options, example_noun(self._manifest)
        # Where a window's steps are also those of the next, it counts as only part of an example.
        window = self._options.get("window") or 1
        self._fresh: float = min((self._options.get("stride") or window) / window, 1)
        self._independent = {name: self._count_independent(name) for name in sample.rows}

    def findings(self, variable: Variable, described: Description) -> Iterator[Finding]:
        """Yields the most serious finding of a model's input, or the drift of a label or target."""
        role, pairs = variable.spec.role, (t.joined for t in self._manifest.tokenizers.values())
        is_position = any(pair and pair.second_start == variable.feature for pair in pairs)
        if is_position or self._manifest.in_input_order:  # a dataset for scoring is not trained on
            return
        checks = [self._predicts_label, self._identifier, self._constant, self._drift]
        for kind, check in zip(KINDS, checks, strict=True):
            applies = variable.is_input or (kind == "drift" and role in ("label", "target"))
            if applies and (message := check(variable, described)):
                yield Finding(kind, variable.name, f'"{variable.name}" {message}')
                return

    def _predicts_label(self, variable: Variable, _: Description) -> str | None:
        answers, training = self._answers, self._sample.training
        is_tokens = variable.categories is not None and variable.spec.is_sequence
        if answers is None or not len(variable.values) or (variable.is_alone and variable.is_prose):
            return None
        if is_tokens and not self._manifest.options.keys() & {"sequence_id", "per_file"}:
            return None
        last = variable.values[np.maximum(variable.bounds[1:] - 1, 0)]  # of a sequence, its end
        is_training = np.zeros(len(last), bool)
        is_training[training] = True
        fit, held = is_training & (answers == answers), ~is_training & (answers == answers)
        if not fit.any() or not held.any():
            return None
        errors, guessed = measures.prediction_errors(
            last[fit], answers[fit], last[held], answers[held], variable.categories is None
        )
        unseen = self._unseen if len(np.unique(last[fit])) > _FEW_VALUES else 1
        is_telling = np.count_nonzero(guessed) * unseen * self._fresh >= _LEAST_ERRORS
        if not is_telling or not errors.sum() <= _ERROR_LEFT * unseen * guessed.sum():
            return None
        if answers.dtype.kind == "f":
            claim = f"the held-out targets with {errors.sum() / guessed.sum():.1%} of the error"
            claim += " of guessing the median"
        else:
            right, by_guess = (share((~each).sum(), len(each)) for each in (errors, guessed))
            claim = f"the label of {right} of held-out {self._noun}, while always guessing the most"
            claim += f" common label gets {by_guess}"
        return (
            f"alone predicts {claim}. If it is not known at the time of a prediction, it is a "
            f"leak: {self._leave_out(variable)}."
        )

    def _identifier(self, variable: Variable, _: Description) -> str | None:
        if not variable.is_single or variable.is_prose:
            return None
        distinct = count = 0
        for split, rows in self._sample.rows.items():
            values = variable.of(rows)
            if split == self._manifest.training_split:
                values = values[self._weights >= 1]  # the others have copies
            known = variable.known(values)
            if not measures.are_whole(known):
                return None
            distinct += len(np.unique(known))
            count += len(values) - int((values == variable.unknown).sum())
        if count < _LEAST_EXAMPLES or distinct < _DISTINCT * count:
            return None
        may_be_amount = variable.categories is None and count < _SMALL_TABLE
        if may_be_amount and not measures.are_like_ids(variable.known(variable.values)):
            return None
        column = self._column(variable)
        aside = f" To keep it for joining, give {_flag('--id', column)} instead." if column else ""
        return (
            f"has a different value in nearly every example ({distinct:,} in {count:,}), so a "
            f"model can memorise the examples. If it only identifies them, "
            f"{self._leave_out(variable)}.{aside}"
        )

    def _constant(self, variable: Variable, described: Description) -> str | None:
        name = self._manifest.training_split
        values, size = variable.of(self._sample.training), self._sample.size(name)
        known = variable.known(values)
        if size < 2 or (known != known[:1]).any():
            return None
        where = f'all of "{name}"'
        if size < self._manifest.splits[name].examples:
            where = f'the {size:,} {self._noun} of "{name}" that were read'
        remedy = self._leave_out(variable)
        if not len(known):
            return f"has no value in {where}. If the input has none either, {remedy}."
        is_number = variable.categories is None
        value = number(plain(known[0])) if is_number else f'"{variable.text(known[0])}"'
        if len(known) < len(values):
            return (
                f"is {value} or missing in {where}. If a missing value carries no information, "
                f"{remedy}."
            )
        return f"is {value} in {where}. A model can't learn from it, so {remedy}."

    def _drift(self, variable: Variable, described: Description) -> str | None:
        sample, name = self._sample, self._manifest.training_split
        training = variable.of(sample.training)
        if not len(training) or np.isnan(self._weights).any():
            return None
        weights = None
        if (self._weights != 1).any():  # compare the splits as they were before balancing
            lengths = np.diff(variable.bounds)[sample.training]
            weights = np.repeat(self._weights, lengths)
        far = {}
        for split in sample.held_out:
            if not len(values := variable.of(sample.rows[split])):
                continue
            if variable.categories is None:
                distance, noise = measures.number_distance(training, weights, values), 0.0
            else:
                distance, noise = measures.category_distance(training, weights, values, self._fresh)
            spread = math.sqrt(1 / self._independent[name] + 1 / self._independent[split])
            if distance > max(_FAR, measures.CHANCE * spread + noise):
                far[split] = distance
        if not far:
            return None
        split = max(far, key=far.__getitem__)
        problem = f'is distributed differently in "{split}" than in "{name}"'
        problem += f": {_contrast(described, split, name, far[split])}."
        if "split_by_time" in self._options:
            problem += " The splits are periods of time, so expect new data to differ too."
            if not variable.is_input:
                return problem
            return f"{problem} If it is only a counter of time, {self._leave_out(variable)}."
        problem += " Check that it was measured and recorded the same way in both."
        return f"{problem} If not, {self._leave_out(variable)}." if variable.is_input else problem

    def _leave_out(self, variable: Variable) -> str:
        if column := self._column(variable):
            return f"rebuild with {_flag('--drop', column)}, and remove it from any other flag"
        return "leave it out of the model's input"

    def _column(self, variable: Variable) -> str | None:
        """Returns the input's column that a variable is, if --drop is sure to remove it."""
        is_own = variable.name == variable.feature and variable.spec.role == "feature"
        is_own &= not variable.spec.channels and variable.feature not in self._manifest.tokenizers
        is_channel = variable.name != variable.feature and variable.spec.channels
        may_be_made = self._options.keys() & {"map", "join", "preprocessing_fn", "like"}
        can_go = (is_own or is_channel) and not (may_be_made or variable.is_alone)
        return variable.name if can_go else None

    @cached_property
    def _answers(self) -> np.ndarray | None:
        """Each example's number to predict as a float, or its class or set of classes as an int."""
        label, sample = self._manifest.label, self._sample
        features = self._manifest.features.items()
        if targets := [(name, each) for name, each in features if each.role == "target"]:
            name, target = targets[0]
            if not target.shape and target.dtype != "string":
                values = sample.values[name].astype(np.float64)
                return np.where(np.isfinite(values), values, np.nan)
        if not label or label.steps:
            return None
        return measures.set_codes(sample.values[label.feature], sample.bounds[label.feature])

    @cached_property
    def _weights(self) -> np.ndarray:
        """How many examples before balancing each one of training stands for; NaN if not known."""
        manifest, name = self._manifest, self._manifest.training_split
        split = manifest.splits[name]
        before, after = split.label_counts_before_balancing, split.label_counts
        if not manifest.label or before in ({}, after):
            return np.ones(self._sample.size(name))
        if not manifest.has_single_labels:
            return np.full(self._sample.size(name), np.nan)
        ratios = [before.get(each, 0) / (after.get(each) or 1) for each in manifest.label.classes]
        labels = self._sample.values[manifest.label.feature][self._sample.training]
        return np.take(ratios, labels, mode="clip")

    @cached_property
    def _unseen(self) -> float:
        """The share of held-out examples that are not copies of training's."""
        splits = [self._manifest.splits[name] for name in self._sample.held_out]
        return 1 - sum(s.also_in_training or 0 for s in splits) / sum(s.examples for s in splits)

    def _count_independent(self, split: str) -> float:
        """Returns how many draws a split amounts to, as a group's or sequence's are alike."""
        sample, count = self._sample, self._sample.size(split) * self._fresh
        if split == self._manifest.training_split:
            count = np.minimum(np.nan_to_num(self._weights, nan=1), 1).sum() * self._fresh
        if "split_by_time" not in self._options:
            roles = ("id", "path") if "window" in self._options else ()
            groups = sample.distinct(split, "group") or sample.distinct(split, *roles)
            count = min(count, groups or count)
        return max(count, 1)


def _contrast(described: Description, split: str, training: str, distance: float) -> str:
    """Says in a few words how a variable differs between two splits."""
    if described.numbers:
        ours, theirs = described.numbers[split], described.numbers[training]
        gaps = [each.missing / (each.count + each.missing) for each in (ours, theirs)]
        if abs(gaps[0] - gaps[1]) > distance / 2 or ours.mean is None or theirs.mean is None:
            return f"{gaps[0]:.0%} of its values are missing, against {gaps[1]:.0%}"
        return (
            f"its mean is {number(ours.mean)} against {number(theirs.mean)}, and its deviation "
            f"{number(ours.deviation)} against {number(theirs.deviation)}"
        )
    shares = []
    for name in (split, training):
        found = described.categories[name]
        counts = np.array([*described.counts[name], found.missing, found.unknown])
        shares.append(counts / (found.count + found.missing))
    at = int(abs(shares[0] - shares[1]).argmax())
    value = [*(f'"{text}"' for text in described.values), "missing", "unknown"][at]
    return f"{shares[0][at]:.0%} of its values are {value}, against {shares[1][at]:.0%}"


def _flag(flag: str, column: str) -> str:
    """Returns a flag that names one column, as it must be typed in a shell."""
    listed = '"' + column.replace('"', '""') + '"' if "," in column else column
    return f"{flag}{'=' if listed.startswith('-') else ' '}{shlex.quote(listed)}"
