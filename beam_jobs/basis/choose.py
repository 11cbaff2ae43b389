"""Chooses a build's basis: a first build, --like or --append. No other module checks which."""

from beam_jobs.basis.append import Append
from beam_jobs.basis.dataset import EarlierDataset
from beam_jobs.basis.interface import Basis
from beam_jobs.basis.like import Like
from beam_jobs.options.resolve import refuse_credentials
from beam_jobs.options.settings import Settings
from readers.errors import UsageError


def earlier_path(given: Settings) -> str | None:
    """Returns the folder of the dataset that --like or --append names."""
    if "append" in given and "output" not in given:
        raise UsageError("say which dataset to add to with --output FOLDER.")
    refuse_credentials([path := given["output"] if "append" in given else given.get("like")])
    return path


def open_basis(given: Settings) -> Basis:
    if not (path := earlier_path(given)):
        return Basis()
    if "append" in given:
        return Append(EarlierDataset.open(path, "--append", " Build it first, without --append."))
    return Like(EarlierDataset.open(path, "--like"))
