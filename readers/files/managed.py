"""Checks folders that log which files are valid: tables, jobs' output and built datasets."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from urllib.parse import unquote

from readers.errors import BuildError
from readers.faults import shell_flag
from readers.files.patterns import MatchedFiles
from tfrecord_io import storage
from tfrecord_io.storage.requests import StoreError

#: By the folder in which a table keeps its log: its format, and the names of the files there.
_LOGS = {
    "_delta_log": ("a Delta Lake", ".*"),
    ".hoodie": ("a Hudi", ".*"),
    "metadata": (
        "an Iceberg",
        r"v?\d+(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?|snap-\d+.*\.avro|[-0-9a-f]{36}-m\d+\.avro",
    ),
}
_LOOKED_AT = 20  # files of a log's folder
_STREAM_LOG = "_spark_metadata"  # lists the files that a streaming job has committed
_IN_A_LOG = re.compile(f"(.*)/({'|'.join(map(re.escape, (*_LOGS, _STREAM_LOG)))})/[^/]*", re.DOTALL)
#: How the names of a table's files end, or start. The zeros are those of Delta's commits.
_ENDS, _STARTS = (".parquet", ".orc", ".avro"), ("part-", "0" * 12)
_SHARD = re.compile(r"(.*)shards-[^/]+/[^/]+\.tfrecord[^/]*", re.DOTALL)
#: Databricks writes these beside a job's files, whose names have the job's number too.
_MARKER = re.compile(r"(.*/|)_(started|committed)_((?:vacuum)?\d+)", re.DOTALL)
_JOB = re.compile(r"-tid-(\d+)-")


class FolderRecords:
    """Checks matched files against the logs in their folders, reading each folder once."""

    def __init__(self) -> None:
        self._format_of = cache(_table_format)
        self._files_in = cache(lambda folder: [each.path for each in storage.walk(folder, 1)])
        self._commit, self._streamed = cache(_read_commit), cache(_streamed_names)

    def checked(self, matches: MatchedFiles) -> MatchedFiles:
        """Returns the files, minus uncommitted ones. Raises for a table or a built dataset."""
        paths = [status.path for status in matches.files]
        _refuse_datasets(matches.root, paths)
        self._refuse_tables(above := _folders_above(matches, paths), matches.root)
        is_lone_part = not (paths[1:] or matches.others) and _JOB.search(paths[0])
        others = self._files_in(matches.root) if is_lone_part else matches.others
        markers = [found for path in others if (found := _MARKER.fullmatch(path))]
        void = set(self._uncommitted(paths, markers) if markers else ())
        logs = storage.read_each(self._streamed, above, matches.root)
        for folder, names in zip(above, logs, strict=True):
            parts = (path for path in paths if "/part-" in f"/{path}") if names else ()
            own = (path for path in parts if _real(path).startswith(f"{folder}/"))
            void.update(path for path in own if path.rpartition("/")[2] not in names)
        if not void:
            return matches
        if len(void) == len(paths):
            raise BuildError(
                f"{paths[0]} is not committed: the job that wrote it did not finish, or a later "
                "one replaced it.\nLeave it out of --input, or run that job again."
            )
        return matches.without(void)

    def _refuse_tables(self, folders: list[str], root: str) -> None:
        formats = storage.read_each(self._format_of, folders, root)
        for table, found in zip(folders, formats, strict=True):
            if found:
                raise BuildError(
                    f"{table}/ is {found} table, whose files may hold rows that were deleted or "
                    "replaced.\nRead it with its own library, and export it as Parquet to another "
                    "folder or give it to build_dataset as a frame."
                )

    def _uncommitted(self, paths: list[str], markers: list[re.Match[str]]) -> Iterator[str]:
        """Yields the files of Databricks jobs that failed, and those that a later job removed."""
        commits = {(each[1], each[3]): each[0] for each in markers if each[2] == "committed"}
        failed = {(each[1], each[3]): each[0] for each in markers if each[3].isdigit()}
        failed = {job: failed[job] for job in failed.keys() - commits.keys()}
        logs = storage.read_each(self._commit, list(commits.values()), paths[0])
        added, removed = (set().union(*(log[side] for log in logs)) for side in (0, 1))
        listing = {job for job, (its, _) in zip(commits, logs, strict=True) if its}
        unsure = {folder: marker for (folder, _), marker in sorted(failed.items())}
        for path in (path for path in paths if path in removed or path not in added):
            folder, name = path[: path.rfind("/") + 1], path.rpartition("/")[2]
            job = (folder, found[1]) if (found := _JOB.search(name)) else None
            if path in removed or job in failed or job in listing:
                yield path
            elif not job and folder in unsure:
                raise BuildError(
                    f"{unsure[folder]} marks a job that did not finish, and {path} may be one of "
                    "its files.\nDelete that job's files, and then the marker."
                )


def _folders_above(matches: MatchedFiles, paths: list[str]) -> list[str]:
    """Returns the folders above the files, at any height, that may hold a log of them."""
    tables = (path for path in paths if path.endswith(_ENDS))
    linked = [os.path.realpath(path) for path in tables if os.path.islink(path)]
    ends = (path.rpartition("/") for path in paths + linked)
    folders = {
        folder + slash
        for folder, slash, name in ends
        if name.endswith(_ENDS) or name.startswith(_STARTS)
    }
    starts = {matches.root} if folders or matches.is_folder else set()
    if storage.is_url(matches.root):  # below the root, the listing has shown every log
        logged = {log[1] for path in paths + matches.others if (log := _IN_A_LOG.match(path))}
        above = logged.intersection(each for start in folders for each in _upwards(start))
        above.update(each for start in starts for each in _upwards(start))
    else:
        real = map(os.path.realpath, starts | folders)
        above = {each for start in real for each in _upwards(start)}
    return sorted(above)


def _real(path: str) -> str:
    return path if storage.is_url(path) else os.path.realpath(path)


def _upwards(folder: str) -> Iterator[str]:
    """Yields the folder and its parents up to the bucket or root, with no trailing slash."""
    parts = folder.rstrip("/").split("/")
    return ("/".join(parts[:end]) for end in range(len(parts), 2 * storage.is_url(folder), -1))


def _table_format(folder: str) -> str:
    """Returns the folder's table format, such as "a Delta Lake", or "" if it is no table."""
    for log, (name, files) in _LOGS.items():
        with suppress(OSError, StoreError):  # one may read a folder and not those above it
            found = islice(storage.walk(f"{folder}/{log}", 1), _LOOKED_AT)
            if any(re.fullmatch(files, each.path.rpartition("/")[2]) for each in found):
                return name
    return ""


def _streamed_names(folder: str) -> set[str]:
    """Returns the names of the files that a Spark streaming log here lists as committed."""
    try:
        found = [each.path for each in storage.walk(f"{folder}/{_STREAM_LOG}", 1)]
    except (OSError, StoreError):
        return set()
    logs = {int(n[1]): path for path in found if (n := re.search(r"/(\d+)(\.compact)?$", path))}
    start = max((n for n in logs if logs[n].endswith(".compact")), default=0)  # has all before it
    texts = storage.read_each(storage.read_bytes, [logs[n] for n in logs if n >= start], folder)
    text = b"".join(texts).decode(errors="replace")
    return set(map(unquote, re.findall(r'"path": ?"[^"]*/([^"/]+)"', text)))


def _read_commit(marker: str) -> list[set[str]]:
    """Returns the paths that a `_committed_` marker adds and removes, if it lists any."""
    folder = marker[: marker.rfind("/") + 1]
    try:
        log = json.loads(storage.read_bytes(marker))
        return [{folder + name for name in log.get(side, ())} for side in ("added", "removed")]
    except (ValueError, AttributeError, TypeError):
        return [set(), set()]
    except OSError as error:
        raise BuildError(f"{marker} can't be read: {error.strerror}.") from None


def _refuse_datasets(root: str, paths: list[str]) -> None:
    manifests = {path for path in paths if path.endswith("manifest.json")}
    if f"{root}manifest.json" in manifests:  # the pattern may not reach the shards
        paths = paths + [status.path for status in storage.walk(root, 2)]
    for path in paths if manifests else ():
        if (shard := _SHARD.fullmatch(path)) and f"{shard[1]}manifest.json" in manifests:
            raise BuildError(
                f"{shard[1] or './'} is a dataset that was already built.\nRead it with "
                "tfrecord_io.load, or give the files that it was built from. For its records as "
                f"they are stored, use {shell_flag('--input', f'{shard[1]}shards-*/*.tfrecord*')}."
            )
