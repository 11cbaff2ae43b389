"""A build's own folder in the output: claimed, published in one step, and cleared away.

OUT/manifest.json       names the builds that are the dataset: the first, and each addition
OUT/shards-BUILD/       its shards and settled/; rejects.jsonl, transform/ and tokenizers/ if any
    .build              says that the folder is ours; locked while a local build lives
    .draft              says that it was never published, so that any later build may clear it
    .manifest           what the build published, or with --plan-only would have
    .finished           for a build that no lock speaks for: on a cluster, or in a store
    .work/              unfinished files, and scratch unless that is elsewhere
"""

import fcntl
import json
import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO

from beam_jobs.options.spec import Destination
from beam_jobs.options.splitting import fold_path
from readers.errors import BuildError, UsageError
from readers.files.listing import printable
from readers.scratch import Scratch
from tfrecord_io import storage
from tfrecord_io.dataset_files import checksum
from tfrecord_io.errors import DatasetError
from tfrecord_io.manifest import MANIFEST_NAME, Manifest
from tfrecord_io.storage import FileStatus, is_url

REJECTS_NAME = "rejects.jsonl"
TRANSFORM_NAME = "transform"
TOKENIZERS_NAME = "tokenizers"
SETTLED_NAME = "settled"

_FOLDER = re.compile(r"shards-(\d{8}-\d{6}-[0-9a-f]{8})")
_SHARD_FILE = re.compile(r".+-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?(\.index)?")
_OTHER_FILES = (REJECTS_NAME, ".manifest", ".draft", ".finished", ".build")  # cleared in this order
_DATASET_FILE = re.compile(rf"(fold-\d+/)?(manifest\.json$|{_FOLDER.pattern}/)")
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds in which a build with no lock wrote nothing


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
        """Its scratch is not used, since all folds share this one's."""
        return replace(self, output=fold_path(self.output, number), scratch_root=None)

    @property
    def scratch(self) -> Scratch:
        root = self.scratch_root
        return Scratch(f"{root}/evenshard-{self.build}" if root else self.path(".work"))

    def is_dataset_file(self, path: str) -> bool:
        """Whether a build wrote this file to the output, which may lie among the input."""
        found = _DATASET_FILE.search(path)
        starts = (found.start(), found.start(2)) if found else ()
        return any(absolute(path[:start]) == self.output for start in starts)

    def relative(self, name: str) -> str:
        """Returns a file's path as the manifest gives it."""
        return f"shards-{self.build}/{name}"

    def path(self, name: str = "") -> str:
        return f"{self.output}/{self.relative(name)}"

    @contextmanager
    def placing(self, destination: str) -> Iterator[str]:
        """Yields the path to create a file at, so that `destination` never holds a part of one."""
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
        """Marks the folder as that of a live build."""
        if not self.is_locked:
            storage.write_bytes(self.path(".build"), self._marker())
            yield
            return
        while True:  # another build may clear the folder before the lock is ours
            with ExitStack() as stack:
                try:
                    os.makedirs(self.path(), exist_ok=True)
                    file = stack.enter_context(open(self.path(".build"), "wb", buffering=0))
                except FileNotFoundError:
                    continue
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.exists(file.name):
                    file.write(self._marker())
                    yield
                    return

    def record(self, manifest: Manifest) -> None:
        """Leaves the manifest, with its files' checksums, for the launcher. It is not published."""
        manifest = replace(manifest, checksums=manifest.checksums | self._checksums())
        if not self._was_published():  # as it was, where a runner tries the last task again
            storage.write_bytes(self.path(".draft"), b"")
        self._write(self.path(".manifest"), manifest)

    def recorded(self) -> Manifest | None:
        return read_manifest(self.path(".manifest"))

    def publish(self, manifest: Manifest) -> None:
        """Makes this build the dataset, or a part of it. Raises if another has got there first."""
        path = f"{self.output}/{MANIFEST_NAME}"
        storage.remove(self.path(".draft"))  # first, so that no dataset ever has the mark
        try:
            (self._replace if self.overwrite or self.extends else self._write_new)(path, manifest)
        except OSError as error:  # not a StoreError, after which the write may yet have landed
            if self._is_named_by(self._dataset()):  # by an earlier try
                return
            storage.write_bytes(self.path(".draft"), b"")
            if not isinstance(error, FileExistsError):
                raise
            if self.extends:
                raise outrun(self.output) from None
            raise UsageError(
                f"another build published a dataset in {self.output} while this one ran. "
                "Replace it with --overwrite, or change --output."
            ) from None

    def finish(self) -> None:
        """Says that this build will write nothing more."""
        if not self.is_locked and storage.status(self.path(".build")):
            storage.write_bytes(self.path(".finished"), b"")

    def is_finished(self) -> bool:
        """Whether the build has ended or its folder is cleared. A late retry must not publish."""
        status = storage.status
        return bool(status(self.path(".finished")) or not status(self.path(".build")))

    def sweep(self) -> None:
        """Clears what builds that are over left in the output; with `plan_only`, only its own.

        Shards that were ever published stay, unless this build has replaced them by `overwrite`.
        """
        for build in [self.build] if self.plan_only else self._builds():
            with suppress(FileNotFoundError, DatasetError), ExitStack() as stack:
                if over := BuildFolder(self.output, build)._if_over(stack):
                    over._clear(by=self)

    def _checksums(self) -> dict[str, int]:
        """Returns the checksum of each file but the hidden ones, the shards and their indexes."""
        names = sorted(each.path.removeprefix(self.path()) for each in storage.walk(self.path()))
        others = (name for name in names if name[0] != "." and not _SHARD_FILE.fullmatch(name))
        return {self.relative(name): checksum(self.path(name)) for name in others}

    def _marker(self) -> bytes:
        return json.dumps({"scratch_root": self.scratch_root, "is_locked": self.is_locked}).encode()

    def _write(self, path: str, manifest: Manifest) -> None:
        with self.placing(path) as attempt:
            storage.write_bytes(attempt, manifest.to_json().encode())

    def _replace(self, path: str, manifest: Manifest) -> None:
        """Raises FileExistsError if what is at `path` is no longer what this build `extends`."""
        if is_url(path) and self.extends:
            storage.write_over(self.extends, manifest.to_json().encode())
            return
        with ExitStack() as stack:
            # A file can be locked where a folder can't. Whoever waits for it then finds another.
            if not is_url(path):
                with suppress(OSError if self.overwrite else FileNotFoundError):
                    fcntl.flock(stack.enter_context(open(path, "r+b")), fcntl.LOCK_EX)
            if self.extends and storage.status(path) != self.extends:
                raise FileExistsError(path)
            self._write(path, manifest)

    def _write_new(self, path: str, manifest: Manifest) -> None:
        """Raises FileExistsError if there is a file at `path`, however lately it came."""
        if is_url(path):
            return storage.write_new(path, manifest.to_json().encode())
        attempt = self.path(f".work/{uuid.uuid4().hex}")
        storage.write_bytes(attempt, manifest.to_json().encode())
        try:
            os.link(attempt, path)
        except OSError:  # the file exists, or the disk has no hard links, as FAT has none
            with _locked(self.output):
                if os.path.lexists(path):
                    raise FileExistsError(path) from None
                os.replace(attempt, path)

    def _dataset(self) -> Manifest | None:
        return read_manifest(f"{self.output}/{MANIFEST_NAME}")

    def _is_named_by(self, manifest: Manifest | None) -> bool:
        return bool(manifest and any(p.startswith(self.relative("")) for p in manifest.paths()))

    def _was_published(self) -> bool:
        """Whether the folder's manifest may have been published, so that its shards must stay.

        It is also true if the build died while publishing, or if its release marked no drafts.
        """
        status = storage.status
        return bool(status(self.path(".manifest")) and not status(self.path(".draft")))

    def _builds(self) -> set[str]:
        if is_url(self.output):
            paths = (found.path for found in storage.walk(self.output, 2))
            names = [path.split("/")[-2] for path in paths if path.endswith("/.build")]
        else:
            names = os.listdir(self.output) if os.path.isdir(self.output) else []
        return {found[1] for name in names if (found := _FOLDER.fullmatch(name))}

    def _if_over(self, stack: ExitStack) -> "BuildFolder | None":
        """Returns the folder as its marker describes it, or None if its build may be alive."""
        if not storage.status(self.path(".build")):
            _remove_if_empty(self.path())
            return None
        if not is_url(self.output):
            try:
                lock = stack.enter_context(open(self.path(".build"), "r+b"))  # noqa: SIM115
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return None
        # The marker is empty if its build died before it could write it.
        folder = replace(self, **json.loads(storage.read_bytes(self.path(".build")) or "{}"))
        if folder.is_locked or folder.is_finished():
            return folder
        last = max(map(storage.last_written, (self.path(), folder.scratch.folder)))
        return folder if time.time() - last > _ABANDONED_AFTER else None

    def _clear(self, by: "BuildFolder") -> None:
        storage.remove_tree(self.scratch.folder)
        storage.remove_tree(self.path(".work"))
        # Read only now: a build that is over can't become the dataset afterwards.
        current = self._dataset()
        # A build whose own dataset was replaced while it still ran clears that itself.
        may_go = by.overwrite and current and (by._is_named_by(current) or by.build == self.build)
        if self._is_named_by(current) or (self._was_published() and not may_go):
            if is_url(self.scratch_root or ""):  # the dataset may outlast that bucket
                storage.write_bytes(self.path(".build"), replace(self, scratch_root=None)._marker())
            return
        for name in (TRANSFORM_NAME, TOKENIZERS_NAME, SETTLED_NAME):
            storage.remove_tree(self.path(name))
        paths = (found.path for found in storage.walk(self.path(), 1))
        storage.remove(*(path for path in paths if _SHARD_FILE.fullmatch(os.path.basename(path))))
        for name in _OTHER_FILES:
            storage.remove(self.path(name))
        _remove_if_empty(self.path())


def check_destination(destination: Destination, is_extended: bool = False) -> None:
    """Refuses an output that holds a dataset, unless told to replace it, or another's manifest."""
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
        raise UsageError(f"--output {output} is a file, and a folder is needed.")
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


def check_folds(destination: Destination, folds: int) -> None:
    """Refuses an output where a dataset that these folds would not replace would lie among them."""
    if not (output := destination.output):
        return
    for number in range(folds):
        check_destination(replace(destination, output=fold_path(output, number)))
    for folder in () if destination.plan_only else (output.rstrip("/"), fold_path(output, folds)):
        if storage.status(f"{folder}/{MANIFEST_NAME}"):
            raise UsageError(
                f"{folder} holds a dataset, which --folds {folds} would not replace. Remove it, or "
                "change --output."
            )


def tokenizer_paths(number: int) -> list[str]:
    """Returns the names of a pretrained tokenizer's two files within a build's folder."""
    return [f"{TOKENIZERS_NAME}/{kind}-{number}.json" for kind in ("tokenizer", "vocabulary")]


def outrun(folder: str) -> BuildError:
    """Returns the error for an addition to a dataset that has changed since it was opened."""
    return BuildError(
        f"another build changed the dataset in {folder} while this one ran, so this one has added "
        "nothing. Run it again."
    )


def absolute(path: str) -> str:
    return path.rstrip("/") if storage.is_url(path) else os.path.abspath(path)


def read_manifest(path: str) -> Manifest | None:
    return Manifest.from_json(storage.read_bytes(path), path) if storage.status(path) else None


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS can't lock a folder, and has hard links
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)
