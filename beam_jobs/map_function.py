"""--map: finds the user's function, and pickles it for the workers."""

from beam_jobs.options.spec import MapSource
from readers.errors import UsageError


def pickled(source: MapSource) -> bytes:
    raise UsageError(f"--map {source.name} can't be run by this version.")
