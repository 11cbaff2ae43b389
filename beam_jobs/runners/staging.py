"""This package as a wheel, which Beam installs on every worker of a cluster.

It is packed from the modules that the launcher runs, so a checkout and an installed copy are alike,
and it takes neither a build tool nor the network.
"""

import base64
import hashlib
import zipfile
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

#: What a worker imports beside Beam. The loader's TensorFlow would take minutes to install.
LIBRARIES = ("backports.zstd", "isal", "numba", "numpy", "pyarrow", "webencodings")

_NAME = "evenshard_worker-0"
_WHEEL = "Wheel-Version: 1.0\nGenerator: evenshard\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack(folder: str, libraries: Iterable[str]) -> str:
    """Writes the wheel into `folder`, and returns its path.

    It asks for the launcher's own versions of `libraries`, since the shards' bytes depend on them.
    """
    files = {}
    for package in ("beam_jobs", "readers", "tfrecord_io"):
        root = Path(import_module(package).__path__[0])
        for path in sorted(root.rglob("*.py")):
            files[path.relative_to(root.parent).as_posix()] = path.read_bytes()
    metadata = "Metadata-Version: 2.1\nName: evenshard-worker\nVersion: 0\n" + "".join(
        f"Requires-Dist: {_requirement(name)}\n" for name in sorted(libraries)
    )
    files[f"{_NAME}.dist-info/METADATA"] = metadata.encode()
    files[f"{_NAME}.dist-info/WHEEL"] = _WHEEL.encode()
    record = "".join(f"{name},{_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{_NAME}.dist-info/RECORD"] = f"{record}{_NAME}.dist-info/RECORD,,\n".encode()

    wheel = f"{folder}/{_NAME}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return wheel


def _requirement(name: str) -> str:
    try:
        return f"{name}=={version(name)}"
    except PackageNotFoundError:  # only the workers use it
        return name


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
