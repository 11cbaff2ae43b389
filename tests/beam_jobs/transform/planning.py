"""Plans a transform for given features, with no build."""

from beam_jobs.options.spec import Fitting
from beam_jobs.transform.binding import plan_transform
from beam_jobs.transform.feature_names import FeatureNames
from readers.rows import Column


def planned(features, stacks=None, **settings):
    """Each feature is a column of its name. `settings` are the flags' converted values."""
    columns = {name: Column(each.dtype, each.shape) for name, each in features.items()}
    members = {name: each.channels for name, each in features.items()}
    names = FeatureNames(columns, members, {name: name for name in features}, "", stacks or {})
    return plan_transform(Fitting(**settings), names, features)
