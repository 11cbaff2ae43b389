"""The stored format, and the loaders that read it.

Names are imported on first use, so that a build or a look at a manifest never waits for TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfrecord_io.dataset_info import DatasetInfo, info
from tfrecord_io.errors import DatasetError, needing_libraries
from tfrecord_io.inspect.report import notebook_html
from tfrecord_io.manifest import Manifest

if TYPE_CHECKING:
    from tfrecord_io.epochs import steps_per_epoch
    from tfrecord_io.indexed.batches import batches
    from tfrecord_io.indexed.examples import examples
    from tfrecord_io.mixing import merge_every, mix
    from tfrecord_io.serving.transform import load_transform
    from tfrecord_io.streaming.loader import distribute, load
    from tfrecord_io.streaming.padding import padded_batch

__all__ = ["DatasetError", "DatasetInfo", "Manifest", "info", "steps_per_epoch"]
__all__ += ["batches", "examples"]
__all__ += ["distribute", "load", "load_transform", "merge_every", "mix", "padded_batch"]

Manifest._repr_html_ = notebook_html

_LAZY_MODULES = {
    "batches": "indexed.batches",
    "examples": "indexed.examples",
    "distribute": "streaming.loader",
    "load": "streaming.loader",
    "steps_per_epoch": "epochs",
    "load_transform": "serving.transform",
    "merge_every": "mixing",
    "mix": "mixing",
    "padded_batch": "streaming.padding",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needing_libraries(f"{__name__}.{name}"):
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
