"""A build's own folder in the output: claimed, filled, and published in one step.

OUT/manifest.json       names the builds that are the dataset: the first, and each addition
OUT/shards-BUILD/       its shards and settled/; rejects.jsonl, transform/ and tokenizers/ if any
    .build              says that the folder is ours; locked while a local build lives
    .draft              says that it was never published, so that any later build may clear it
    .manifest           what the build published, or with --plan-only would have
    .finished           for a build that no lock speaks for: on a cluster, in a store, or on
                        a disk that has no locks
    .work/              unfinished files, and scratch unless that is elsewhere
"""

import json
import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import PurePosixPath
from typing import BinaryIO

from beam_jobs.messages import tell
from beam_jobs.options.spec import Destination
from beam_jobs.options.splitting import fold_path
from readers.errors import BuildError, UsageError
from readers.files.listing import printable
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.dataset_files import checksum
from tfrecord_io.errors import DatasetError
from tfrecord_io.folds import RECORD_NAME, current_manifest
from tfrecord_io.manifest import MANIFEST_NAME, Manifest
from tfrecord_io.storage import FileStatus, StoreError, is_url
from tfrecord_io.storage.local import descriptor_of, lock

REJECTS_NAME = "rejects.jsonl"
TRANSFORM_NAME = "transform"
TOKENIZERS_NAME = "tokenizers"
SETTLED_NAME = "settled"

BUILD_FOLDER = re.compile(r"shards-(\d{8}-\d{6}-[0-9a-f]{8})")
FOLD = re.compile(r"fold-\d+")
SHARD_FILE = re.compile(r".+-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?(\.index)?")
_DATASET_FILE = re.compile(rf"(fold-\d+/)?(manifest\.json$|{BUILD_FOLDER.pattern}/)")


@dataclass(frozen=True)
class BuildFolder:
    """Where one build writes. `build` is its id."""

    output: str
    build: str
    scratch_root: str | None = None
    is_locked: bool = True
    overwrite: bool = False
    plan_only: bool = False
    extends: FileStatus | None = None  # the manifest that --append adds to

    @classmethod
    def new(
        cls,
        output: str,
        scratch_root: str | None,
        runs_here: bool,
        overwrite: bool = False,
        plan_only: bool = False,
        extends: FileStatus | None = None,
    ) -> "BuildFolder":
        if runs_here and is_url(output):
            scratch_root = scratch_root or tempfile.gettempdir()
        build = time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + uuid.uuid4().hex[:8]
        is_locked = runs_here and not is_url(output)
        scratch_root = scratch_root and absolute(scratch_root)
        return cls(absolute(output), build, scratch_root, is_locked, overwrite, plan_only, extends)

    def of_fold(self, number: int) -> "BuildFolder":
        """Returns this build's folder for one fold. All folds share the parent's scratch."""
        return replace(self, output=fold_path(self.output, number), scratch_root=None)

    @property
    def scratch(self) -> Scratch:
        root = self.scratch_root
        return Scratch(f"{root}/evenshard-{self.build}" if root else self.path(".work"))

    def is_dataset_file(self, path: str) -> bool:
        """Whether a build wrote this file. The output folder may be inside an input folder."""
        may_be = "shards-" in path or "manifest" in path  # which is quicker than the pattern
        if not (may_be and (found := _DATASET_FILE.search(path))):
            return False
        return any(absolute(path[:at]) == self.output for at in (found.start(), found.start(2)))

    def relative(self, name: str) -> str:
        """Returns a file's path as the manifest gives it."""
        return f"shards-{self.build}/{name}"

    def path(self, name: str = "") -> str:
        return f"{self.output}/{self.relative(name)}"

    @contextmanager
    def placing(self, destination: str) -> Iterator[str]:
        """Yields a temporary path, then moves the file to `destination` in one atomic step."""
        if is_url(destination):  # an object appears whole, and to move one is to copy it
            yield destination
            return
        attempt = self.path(f".work/{uuid.uuid4().hex}")
        yield attempt
        os.replace(attempt, destination)

    @contextmanager
    def created(self, destination: str) -> Iterator[BinaryIO]:
        with self.placing(destination) as path, storage.create(path) as file:
            yield file

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Marks the folder as that of a live build, and locks it where the disk has locks."""
        if not self.is_locked:
            storage.write_bytes(self.path(".build"), self.marker())
            yield
            return
        while True:  # another build may clear the folder before the lock is ours
            with ExitStack() as stack:
                try:
                    os.makedirs(self.path(), exist_ok=True)
                    file = stack.enter_context(open(self.path(".build"), "wb", buffering=0))
                except FileNotFoundError:
                    continue
                has_lock = lock(file)
                if os.path.exists(file.name):
                    file.write(replace(self, is_locked=has_lock).marker())
                    yield
                    return

    def record(self, manifest: Manifest) -> None:
        """Saves the manifest with its files' checksums for the launcher, without publishing."""
        manifest = replace(manifest, checksums=manifest.checksums | self._checksums())
        if not self.was_published():  # as it was, where a runner tries the last task again
            storage.write_bytes(self.path(".draft"), b"")
        with self.created(self.path(RECORD_NAME)) as file:
            file.write(manifest.to_json().encode())

    def recorded(self) -> Manifest | None:
        return read_manifest(self.path(RECORD_NAME))

    def sync(self) -> None:
        """Flushes the recorded dataset's new files, and their parent folders, to disk."""
        named = manifest.paths() if (manifest := self.recorded()) else []
        paths = [*map(self.relative, (".build", RECORD_NAME)), *filter(self._holds, named)]
        folders = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
        storage.sync(f"{self.output}/{path}" for path in (*paths, *folders))

    def publish(self, manifest: Manifest) -> None:
        """Publishes the manifest. Raises if another build has published there first."""
        with clearing(self.path(".draft")):  # first, so that no dataset has the mark
            storage.remove(self.path(".draft"))
        try:
            if self.overwrite or self.extends:
                self.replace_manifest(self.output, manifest)
            else:
                self._write_new(f"{self.output}/{MANIFEST_NAME}", manifest)
        except (OSError, StoreError) as error:
            if self.is_named_by(self.dataset()):  # by an earlier try, or one with no answer
                return
            if isinstance(error, OSError):  # after a StoreError, the write may yet land
                storage.write_bytes(self.path(".draft"), b"")
            if not isinstance(error, FileExistsError):
                raise
            if self.extends:
                raise outrun(self.output) from None
            raise UsageError(
                f"another build published a dataset in {self.output} while this one ran. "
                "Replace it with --overwrite, or change --output."
            ) from None

    def replace_manifest(self, folder: str, manifest: Manifest) -> None:
        """Replaces the manifest. Raises FileExistsError if it is no longer the one we extend."""
        path, content = f"{folder}/{MANIFEST_NAME}", manifest.to_json().encode()
        if is_url(path) and self.extends:
            storage.write_over(self.extends, content)
            return
        with ExitStack() as stack, self.placing(path) as attempt:
            storage.write_bytes(attempt, content)
            storage.sync([attempt])
            # A file can be locked where a folder can't. Whoever waits for it then finds another.
            if not is_url(path):
                with suppress(FileNotFoundError if self.extends else OSError):
                    lock(stack.enter_context(open(path, "r+b")))
            if self.extends and storage.status(path) != self.extends:
                raise FileExistsError(path)
        storage.sync([folder])

    def finish(self) -> None:
        """Marks this build as finished, so that a later build may clean up after it."""
        with clearing(self.path()):
            if not self.as_marked().is_locked:
                storage.write_bytes(self.path(".finished"), b"")

    def is_finished(self) -> bool:
        """Whether the build has ended or its folder is cleared. A late retry must not publish."""
        status = storage.status
        return bool(status(self.path(".finished")) or not status(self.path(".build")))

    def marker(self) -> bytes:
        """Returns the content of `.build`."""
        return json.dumps({"scratch_root": self.scratch_root, "is_locked": self.is_locked}).encode()

    def as_marked(self) -> "BuildFolder":
        """Returns the folder with the settings in its `.build` file, which may be empty."""
        return replace(self, **json.loads(storage.read_bytes(self.path(".build")) or "{}"))

    def dataset(self) -> Manifest | None:
        """Returns the manifest of the dataset that the output now holds."""
        return current_manifest(self.output, read_manifest)

    def is_named_by(self, manifest: Manifest | None) -> bool:
        return bool(manifest and any(map(self._holds, manifest.paths())))

    def was_published(self) -> bool:
        """Whether the folder's manifest may have been published, so that its shards must stay.

        It is also true if the build died while publishing, or if it was made by a release that
        wrote no `.draft` file.
        """
        status = storage.status
        return bool(status(self.path(RECORD_NAME)) and not status(self.path(".draft")))

    def _checksums(self) -> dict[str, int]:
        """Returns each file's checksum, except for hidden files, shards and shard indexes."""
        own = self.path().rstrip("/")
        inner = (storage.walk(self.path(name)) for name in subfolders(own) if name[0] != ".")
        files = chain(storage.walk(own, 1), *inner)  # scratch may be large, and still changing
        names = sorted(each.path.removeprefix(self.path()) for each in files)
        others = (n for n in names if "/." not in f"/{n}" and not SHARD_FILE.fullmatch(n))
        return {self.relative(name): checksum(self.path(name)) for name in others}

    def _write_new(self, path: str, manifest: Manifest) -> None:
        """Writes the manifest atomically. Raises FileExistsError if `path` already exists."""
        if is_url(path):
            return storage.write_new(path, manifest.to_json().encode())
        attempt = self.path(f".work/{uuid.uuid4().hex}")
        storage.write_bytes(attempt, manifest.to_json().encode())
        try:
            os.link(attempt, path)
        except OSError:  # the file exists, or the disk has no hard links, as FAT has none
            with descriptor_of(self.output) as descriptor:
                with suppress(OSError):  # NFS can't lock a folder, and has hard links
                    lock(descriptor)
                if os.path.lexists(path):
                    raise FileExistsError(path) from None
                os.replace(attempt, path)

    def _holds(self, path: str) -> bool:
        return path.startswith(self.relative(""))


def check_destination(destination: Destination, is_extended: bool, has_folds: bool) -> None:
    """Raises UsageError if the output can't be used, as when it already holds a dataset.

    With `has_folds`, also checks each `fold-N` folder in the output.
    """
    output = destination.output
    for flag, path in (("--output", output), ("--scratch", destination.scratch)):
        if path and (shown := printable(absolute(path))) != absolute(path):
            raise UsageError(
                f"{shown} is not a UTF-8 path, which Beam and TensorFlow need. Rename the "
                f"folder, or change {flag}."
            )
    if not output or destination.plan_only:
        return
    if not is_url(output) and os.path.isfile(output):
        raise UsageError(f"--output {output} is a file, but must be a folder.")
    try:
        existing = read_manifest(f"{output.rstrip('/')}/{MANIFEST_NAME}")
    except DatasetError as error:
        raise UsageError(
            f"{error}\nIt will not be replaced. Move it, or change --output."
        ) from None
    if existing and not (destination.overwrite or is_extended):
        raise UsageError(
            f"{output} already holds a dataset. Replace it with --overwrite, or add new files to "
            "it with --append."
        )
    for fold in fold_folders(absolute(output)) if has_folds else ():
        check_destination(replace(destination, output=fold), is_extended=False, has_folds=False)


def fold_folders(output: str) -> list[str]:
    """Returns the `fold-N` folders that are in the output."""
    return [f"{output}/{name}" for name in subfolders(output) if FOLD.fullmatch(name)]


@contextmanager
def clearing(path: str) -> Iterator[None]:
    """Turns a cleanup error into a warning, so that it never fails or undoes a build."""
    try:
        yield
    except FileNotFoundError:  # another build has cleared it
        pass
    except (OSError, StoreError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        tell(
            "warning",
            f"{path} could not be cleaned up, and a later build will try again: {reason}.",
        )


def tokenizer_paths(number: int) -> list[str]:
    """Returns the names of a pretrained tokenizer's two files within a build's folder."""
    return [f"{TOKENIZERS_NAME}/{kind}-{number}.json" for kind in ("tokenizer", "vocabulary")]


def outrun(folder: str) -> BuildError:
    """Returns the error for an addition to a dataset that has changed since it was opened."""
    return BuildError(
        f"another build changed the dataset in {folder} while this one ran, so nothing was added. "
        "Run it again."
    )


def absolute(path: str) -> str:
    return path.rstrip("/") if storage.is_url(path) else os.path.abspath(path)


def read_manifest(path: str) -> Manifest | None:
    return Manifest.from_json(storage.read_bytes(path), path) if storage.status(path) else None


def subfolders(folder: str) -> list[str]:
    """Returns the sorted names of the folders that are directly in this one."""
    if not is_url(folder):
        return sorted(next(os.walk(folder), ("", [], []))[1])
    paths = (found.path.removeprefix(f"{folder}/") for found in storage.walk(folder))
    return sorted({path.partition("/")[0] for path in paths if "/" in path})
