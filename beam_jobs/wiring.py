"""Which steps a build has, and their order. Nothing else knows that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from beam_jobs.basis.interface import Basis
from beam_jobs.examples.chain import Chain
from beam_jobs.examples.labels import ClassNames
from beam_jobs.examples.schema import Schema, fields_of
from beam_jobs.examples.step import ShufflingStep, Step
from beam_jobs.options.flags import FLAGS, needing_label
from beam_jobs.options.resolve import filled_names, made_features, times_in_parts, wanted_columns
from beam_jobs.options.roles import (
    GROUP_BY,
    LABEL,
    ORDER_BY,
    SEQUENCE_ID,
    SPLIT_BY_TIME,
    SPLIT_COLUMN,
)
from beam_jobs.options.spec import SettledTypes, Spec
from beam_jobs.partitioning.split_methods import choose_split_method
from beam_jobs.steps.dedupe import Dedupe, DedupeTable
from beam_jobs.steps.fingerprint import Fingerprint
from beam_jobs.steps.fitted import PlanTransform
from beam_jobs.steps.join import Join, JoinTable
from beam_jobs.steps.label import KeepLabels, LabelExamples
from beam_jobs.steps.length import LimitLength, LimitSize
from beam_jobs.steps.roles import NameRoles
from beam_jobs.steps.sequences.channels import ChooseSeries, StackChannels
from beam_jobs.steps.sequences.collect import CollectRows, OnePerFile, RecordSequences, SortSteps
from beam_jobs.steps.sequences.continuing import KeepLastSteps
from beam_jobs.steps.sequences.forecast import Forecast, RequireFuture
from beam_jobs.steps.sequences.gaps import MarkGaps, SkipGaps
from beam_jobs.steps.sequences.gather import Gather
from beam_jobs.steps.sequences.order import CheckOrder
from beam_jobs.steps.sequences.padding import TrimPadding
from beam_jobs.steps.sequences.periods import Periods, WindowInTime
from beam_jobs.steps.sequences.pick import PickLabel
from beam_jobs.steps.sequences.spacing import Spacing
from beam_jobs.steps.sequences.step_labels import AlignStepLabels, NameSteps
from beam_jobs.steps.sequences.windows import Window
from beam_jobs.steps.stack import Stack
from beam_jobs.steps.store import RequireFeatures, Store
from beam_jobs.steps.times import CombineTimes
from beam_jobs.steps.tokens.ids import ApplyTokenizers
from beam_jobs.steps.tokens.texts import ChooseTexts, JoinTexts
from beam_jobs.steps.weight import CheckWeights
from beam_jobs.steps.where import FindMentions, Where, WhereSteps
from readers import InputSchema
from readers.unifying import as_settled

#: Input bytes in one bucket of a shuffle by key. The bucket decides an example's rank, so this
#: must not follow the chunk size.
BUCKET_SIZE = 32 << 20


@dataclass(frozen=True)
class Findings:
    """What the passes before the steps have found out. It is empty while the graph is laid out."""

    input: InputSchema | None = None
    joins: tuple[JoinTable, ...] = ()
    unmatched: frozenset[int] = frozenset()  # the joined tables that know no row of the input
    spellings: frozenset[str] = frozenset()  # the labels that spell a number which a flag names
    periods: Periods | None = None
    spacing: Spacing | None = None
    copies: tuple[int, ...] = ()  # the files that --append leaves out, by their indices


def steps(spec: Spec, basis: Basis, found: Findings) -> list[Step]:
    """Returns the steps that the options ask for, in order."""
    given, get, roles = spec.settings, spec.settings.get, spec.roles
    window, horizon, future = get("window", 0), get("horizon", 0), get("future", ())
    size, stride, rule = window + horizon, get("stride", window), get("sequence_label", "constant")
    one_hot, ids, filled = get("one_hot", ()), get("vocabulary", ()), filled_names(given)
    names, trims = ClassNames.of(given, found.spellings), "trim_padding" in given
    max_gap, is_scored = get("max_gap"), spec.splitting.in_order
    gathers, in_time = _rows_are_steps(spec, found), bool(horizon or found.periods)
    has_ids = roles[SEQUENCE_ID] and not found.periods
    goes_on = found.periods and not spec.reading.per_file  # --append can continue its series
    usual = found.spacing.usual if found.spacing and not max_gap else 0
    limits_gaps = max_gap != "none" if max_gap else window and (usual or not found.spacing)
    keeps_target = is_scored or "target" in filled  # even if it has a missing value
    asked = [
        # Rows. Columns that are added here can be named by the flags of later steps.
        _fingerprint(spec, gathers),
        gathers and (OnePerFile() if "per_file" in given else _collect_rows(spec)),
        *([*basis.sequence_steps(), RecordSequences()] if has_ids else []),
        *_joins(spec, found, basis.types),
        "stack" in given and _stack(spec),
        NameRoles(roles, spec.reading.columns.drop, bool(horizon or get("step_labels"))),
        times_in_parts(roles) and CombineTimes(),
        "where" in given and FindMentions(given["where"], made_features(given), rule != "constant"),
        # Rows that are the steps of sequences
        gathers and "where" in given and WhereSteps(),
        gathers and "weight" in given and CheckWeights(is_scored),
        gathers and future and RequireFuture(future, (*filled, *one_hot, *ids)),
        *(basis.series_steps(spec) if goes_on else []),
        gathers and CheckOrder((ORDER_BY, SPLIT_BY_TIME), within_sequences=True),
        gathers and SortSteps((ORDER_BY, SPLIT_BY_TIME) if in_time else (ORDER_BY,)),
        goes_on and KeepLastSteps(size, stride, get("min_length", 0)),
        limits_gaps and MarkGaps(max_gap, found.spacing, size),
        spec.tokenizers and JoinTexts(spec.tokenizers, _flags(spec, *JoinTexts.CONFLICTS)),
        gathers and StackChannels(get("forecast", ()) + future, one_hot, ids),
        "step_labels" in given and NameSteps(names, ids),
        horizon and ChooseSeries(trims, bool(one_hot or ids)),
        # Whole sequences, or rows that are examples already
        gathers and Gather(keeps_times=in_time),
        spec.splitting.by == SPLIT_BY_TIME and CheckOrder((SPLIT_BY_TIME,), within_sequences=False),
        Store(spec.reading.columns, tuple(each.key for each in spec.joins)),
        "tokenize" in given and _choose_texts(spec),
        trims and TrimPadding(spec.padding, has_windows=bool(window)),
        RequireFeatures(),
        "step_labels" in given and AlignStepLabels(has_windows=bool(window)),
        spec.tokenizers and ApplyTokenizers(),
        "min_length" in given and LimitLength("--min-length", given["min_length"]),
        "max_length" in given and LimitLength("--max-length", given["max_length"]),
        # Windows, or the same examples
        window and _window(spec, found, size, stride, in_time),
        limits_gaps and SkipGaps(usual),
        horizon and Forecast(window, horizon, given["forecast"], future, keeps_target),
        (gathers or given.keys() & {"id", "sequence_label"}) and PickLabel(rule, names),
        LabelExamples(names, get("label_map", {}), needing_label(given)),
        "where" in given and Where(),
        not gathers and "weight" in given and CheckWeights(is_scored),
        names.keep and KeepLabels(names.keep),
        # Finished examples
        LimitSize(),
        spec.fitting and PlanTransform(spec.fitting, fills_target="target" in filled),
        *basis.example_steps(),
        choose_split_method(spec, has_periods=bool(found.periods)),
        *([DedupeTable(), Dedupe()] if "dedupe" in given else []),
    ]
    return [each for each in asked if isinstance(each, Step)]


def most_shuffles(spec: Spec, basis: Basis) -> int:
    """Returns how many shuffles the steps may need, before the input is known."""
    return sum(isinstance(each, ShufflingStep) for each in steps(spec, basis, Findings()))


@dataclass(frozen=True)
class ExamplePlan:
    """Everything that a worker needs to turn its rows into examples."""

    found: Findings
    chain: Chain
    buckets: int  # of each shuffle

    @classmethod
    def of(cls, spec: Spec, basis: Basis, found: Findings) -> "ExamplePlan":
        """Binds the steps to the input. Raises BuildError for a flag that it can't satisfy."""
        assert found.input
        own, _ = settled_tables(found, basis.types)
        schema = Schema(own, fields_of(own), earlier=basis.earlier, warnings=own.warnings)
        chain = Chain.bind(steps(spec, basis, found), schema, found.input)
        chain = basis.adapted(chain, [t.schema for t in found.joins], found.unmatched, spec)
        window = spec.settings.get("window", 1)
        size = own.size * max(window / spec.settings.get("stride", window), 1)
        return cls(found, chain, 2 ** math.ceil(math.log2(max(size / BUCKET_SIZE, 1))))


def settled_tables(found: Findings, types: SettledTypes) -> tuple[InputSchema, list[InputSchema]]:
    """Returns the columns of the input and of each joined table, to bind the steps to.

    With an earlier dataset they are its columns, so that flags keep their meaning.
    """
    assert found.input
    own, joined = found.input, [each.schema for each in found.joins]
    if not types.input:
        return own, joined
    own = as_settled(own, types.input, {name for each in joined for name in each.columns})
    others = own.columns | found.input.columns
    return own, [as_settled(*pair, others) for pair in zip(joined, types.joined, strict=False)]


def _rows_are_steps(spec: Spec, found: Findings) -> bool:
    """Whether rows are gathered into sequences: by a flag, or as a table that is one series."""
    if "sequence_id" in spec.settings or not found.input:
        return spec.reading.rows_are_steps
    has_lists = not spec.reading.per_file and any(c.shape for c in found.input.columns.values())
    return spec.reading.rows_are_steps and not (found.input.samples or has_lists)


def _fingerprint(spec: Spec, gathers: bool) -> Step:
    roles = spec.roles
    times = roles[ORDER_BY] + roles[SPLIT_BY_TIME] if gathers and not spec.reading.per_file else ()
    return Fingerprint(roles[LABEL], roles[SPLIT_COLUMN], times and roles[SEQUENCE_ID] + times)


def _collect_rows(spec: Spec) -> Step:
    ids, split, given = spec.roles[SEQUENCE_ID], spec.roles[SPLIT_COLUMN], spec.settings
    return CollectRows(ids, split, "order_by" in given, "window" in given)


def _joins(spec: Spec, found: Findings, types: SettledTypes) -> Iterator[Step]:
    keys = tuple(name for each in spec.joins for name in (each.on, each.key))
    for number, table in enumerate(found.joins):
        columns = settled_tables(found, types)[1][number]
        yield Join(table, columns, wanted_columns(spec.settings), keys, spec.roles[GROUP_BY])


def _stack(spec: Spec) -> Step:
    skipped = (*spec.roles.having("outside_stacks"), *spec.reading.columns.drop)
    given = spec.settings
    return Stack(given["stack"], skipped, given.get("one_hot", ()), "trim_padding" in given)


def _choose_texts(spec: Spec) -> Step:
    units, missing = spec.fitting.get("tokenize", {}), spec.reading.dialect.missing_cells
    return ChooseTexts(units, spec.tokenizers, missing)


def _window(spec: Spec, found: Findings, size: int, stride: int, in_time: bool) -> Step:
    if not in_time:
        return Window(size, stride, spec.reading.chunk_size)
    horizon = spec.settings.get("horizon", 0)
    is_fitted = bool(spec.fitting.keys() - {"preprocessing_fn"}) and not spec.is_settled
    return WindowInTime(size, stride, spec.reading.chunk_size, horizon, found.periods, is_fitted)


def _flags(spec: Spec, *keys: str) -> tuple[str, ...]:
    return tuple(FLAGS[key].name for key in keys if key in spec.settings)
