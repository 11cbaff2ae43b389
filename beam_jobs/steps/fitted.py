"""Binds the fitted flags to the finished features. A later stage fits and applies them."""

from collections import defaultdict
from dataclasses import dataclass, replace

from beam_jobs.examples.counters import Counters
from beam_jobs.examples.schema import INTERNAL, Schema, quoted, shown
from beam_jobs.examples.step import Report, Step
from beam_jobs.options.roles import SOURCE, SPLIT_BY_HASH, WEIGHT
from beam_jobs.options.spec import Fitting
from beam_jobs.steps.store import as_inputs
from beam_jobs.transform.binding import plan_transform
from beam_jobs.transform.feature_names import PAIR, FeatureNames, FeatureRef
from beam_jobs.transform.plan import TransformPlan
from readers.errors import BuildError, UsageError
from tfrecord_io.schema import Feature


@dataclass(frozen=True)
class PlanTransform(Step):
    """Puts the transform's plan in the schema."""

    fitting: Fitting
    fills_target: bool  # --fill-missing names a forecast's `target` itself

    def bind(self, schema: Schema) -> Schema:
        names, stored = feature_names(schema), schema.stored
        tokenized = [name for name, each in stored.items() if each.tokenizer]
        if tokenized or schema.roles[SPLIT_BY_HASH]:
            fitted = plan_transform(self.fitting, names, _before_tokenizers(schema)).names
            for name in filter(fitted.__contains__, tokenized):
                raise BuildError(
                    f'"{name}" has a pretrained tokenizer, but a fitted flag names it too. Remove '
                    "it from one of the two flags."
                )
            schema = as_inputs(schema, fitted)
        plan = plan_transform(self.fitting, names, {n: schema.features[n] for n in names.origins})
        if self.fitting.get("bos_eos") and not (plan.enclosed or tokenized):
            raise UsageError(
                "--bos-eos needs a sequence of tokens. Split a text into tokens with --tokenize."
            )
        _check_ends(schema, plan)
        wholes = defaultdict(list)
        for name, each in stored.items():
            wholes[each.whole].append(name)
            if each.follows:
                is_filled = each.role != "target" or self.fills_target
                plan = plan.with_follower(name, schema.features[name], each.follows, is_filled)
        stacks = {name: parts for name, parts in wholes.items() if name}
        return replace(schema, transform=replace(plan, stacks=stacks))

    def report(self, schema: Schema, counters: Counters) -> Report:
        changed = [n for n in schema.transform.names if schema.stored[n].role in ("id", "group")]
        if changed and not schema.earlier:
            yield (
                f"a fitted flag changes {quoted(changed)}, which only identifies an example. It is "
                "not a model input, and will no longer be stored as it was written. Remove it from "
                "that flag. To give a sequence's id to the model, name it in --context too."
            )


def _check_ends(schema: Schema, plan: TransformPlan) -> None:
    """Raises if --bos-eos would make some per-step features longer than the others."""
    stepwise = {name for name, each in schema.stored.items() if each.column in schema.stepwise}
    longer = sorted(stepwise.intersection(plan.enclosed).difference(PAIR))
    if schema.sequence_key and longer and stepwise.difference(plan.enclosed):
        raise UsageError(
            f"--bos-eos would give {quoted(longer)} two more steps than the other features of its "
            "sequence. Leave --bos-eos out."
        )


def feature_names(schema: Schema) -> FeatureNames:
    """Returns the names by which a fitted flag or --tokenize may refer to each feature."""
    as_read = schema.input.columns | schema.offered  # before rows became sequences
    columns = {n: as_read.get(n, f) for n, f in schema.fields.items() if not n.startswith(INTERNAL)}
    origins = _origins(schema)
    source = [shown(column) for column in schema.roles[SOURCE] if schema.stack_of(column)]
    names = FeatureNames(
        {shown(name): column for name, column in columns.items()},
        {n: schema.fields[c].channels or schema.stacks.get(c, ()) for n, c in origins.items()},
        {name: shown(column) for name, column in origins.items()},
        shown(schema.label or ""),
        schema.parts | ({"source": source} if source else {}),
        schema.roles.one(WEIGHT) or "",
    )
    followed = defaultdict[str, list[FeatureRef]](list)
    for name, each in schema.stored.items():
        if each.follows and (not each.whole or schema.features[name].dtype.startswith("float")):
            channels = schema.features[name].channels or [None]
            followed[each.whole or name] += [FeatureRef(each.follows.feature, c) for c in channels]
    names.add(followed)
    return names


def _origins(schema: Schema) -> dict[str, str]:
    """Returns the column of each feature that flags may name. For token ids, it is their text."""
    return {
        name: schema.fields[each.column].made_of[0]
        if each.tokenizer and each.column.startswith(INTERNAL)
        else each.column
        for name, each in schema.stored.items()
        if not each.is_final
    }


def _before_tokenizers(schema: Schema) -> dict[str, Feature]:
    origins = _origins(schema).items()
    return {name: schema.fields[c].feature(schema.stored[name].role) for name, c in origins}
