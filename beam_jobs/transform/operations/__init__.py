"""The operations that the fitting flags ask for, one in each module. `base` has their interface."""

from beam_jobs.transform.operations import (
    base,
    ends,
    fill_missing,
    log,
    normalize,
    one_hot,
    tokenize,
    vocabulary,
)

#: The order in which they apply to a feature. After them, `stack` joins the parts of each stack.
OPERATIONS: tuple[type[base.Operation], ...] = (
    fill_missing.FillMissing,
    log.Log,
    normalize.Normalize,
    tokenize.Tokenize,
    vocabulary.Vocabulary,
    ends.AddEnds,
    one_hot.OneHot,
)
