"""The splits and their shares that the settings ask for, and those of each fold."""

from dataclasses import replace
from fractions import Fraction

from beam_jobs.options.flags import SPLIT_METHODS
from beam_jobs.options.roles import ROLES, SPLIT_COLUMN
from beam_jobs.options.settings import Settings
from beam_jobs.options.spec import Spec, Splitting
from readers.errors import UsageError
from readers.options import Input
from tfrecord_io.schema import TRAINING_NAME

#: The one split of a --like that is given no others.
ALL = "all"
#: Settings that only --like makes. The first lists the split flags that it keeps only for their
#: columns' roles; the second says that nothing is shuffled.
IDLE, IN_ORDER = "idle", "in_order"
TRAIN, VALIDATION = "train", "validation"
PART = "__part"  # with a number, the name of a share that is one fold's validation split

_DEFAULT_SHARES = {VALIDATION: Fraction(1, 10), "test": Fraction(1, 10)}
_MOST_FOLDS = 100


def has_folder_splits(settings: Settings) -> bool:
    """Whether folder names may decide the splits, which is so if no split flag is given."""
    return not settings.keys() & {"splits", "folds", *SPLIT_METHODS}


def plan_splitting(settings: Settings, inputs: tuple[Input, ...]) -> Splitting:
    whole = tuple(dict.fromkeys(each.split for each in inputs if each.split))
    active = settings.keys() & set(SPLIT_METHODS) - set(settings.get(IDLE, ()))
    by = next((role for role in ROLES if role.option in active), None)
    shares = dict(settings.get("splits", {}))
    if folds := settings.get("folds", 0):
        shares = _parts(folds, shares or {TRAIN: Fraction(1)}, whole)
    elif not shares and "input" in settings and by != SPLIT_COLUMN:
        # An official test set stays as it is: its share of --input goes to training.
        others = {name: share for name, share in _DEFAULT_SHARES.items() if name not in whole}
        shares = {TRAIN: 1 - sum(others.values(), Fraction())} | others
    return Splitting(shares, whole, by, folds, IN_ORDER in settings)


def of_fold(spec: Spec, number: int) -> Spec:
    """Returns the options of one fold's dataset."""
    folds, shares = spec.splitting.folds, list(spec.splitting.shares.items())
    part, output = shares[0][1], spec.destination.output
    own = {TRAIN: part * (folds - 1), VALIDATION: part, **dict(shares[folds:])}
    return replace(
        spec,
        splitting=replace(spec.splitting, shares=own, folds=0),
        destination=replace(spec.destination, output=output and fold_path(output, number)),
    )


def fold_path(output: str, number: int) -> str:
    return f"{output.rstrip('/')}/fold-{number}"


def _parts(folds: int, shares: dict[str, Fraction], whole: tuple[str, ...]) -> dict[str, Fraction]:
    """Returns a share for each fold, and then the shares of the splits that are held out."""
    if not 2 <= folds <= _MOST_FOLDS:
        raise UsageError(f"--folds {folds} should be from 2 to {_MOST_FOLDS}.")
    if taken := [name for name in whole if _is_pooled(name)]:
        raise UsageError(
            f'--folds makes train and validation, so --split-input can\'t name "{taken[0]}". Give '
            "those files with --input."
        )
    held_out = {name: share for name, share in shares.items() if not _is_pooled(name)}
    if not any(map(TRAINING_NAME.fullmatch, shares)):
        raise UsageError("--folds divides the share of train, but --splits has no train split.")
    part = (1 - sum(held_out.values(), Fraction())) / folds
    return {f"{PART}{number}": part for number in range(folds)} | held_out


def _is_pooled(name: str) -> bool:
    return bool(TRAINING_NAME.fullmatch(name)) or name == VALIDATION
