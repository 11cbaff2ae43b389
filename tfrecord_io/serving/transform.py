"""`load_transform`."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from tfrecord_io.dataset_files import PathLike, check_files, read_manifest
from tfrecord_io.errors import DatasetError, needing_libraries
from tfrecord_io.loading.options import Contents, PadTo, PadValue, Side


def load_transform(
    path: PathLike,
    *,
    padding: Side = "post",
    truncating: Side = "post",
    max_length: int | Mapping[str, int] | None = None,
    pad_value: PadValue | Mapping[str, PadValue] | None = None,
    pad_to: PadTo = "longest",
    pad_to_multiple_of: int | None = None,
    keep_last: bool = False,
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """The function that made the stored features of the dataset in `path` from raw values.

    It takes a batch of values for each name: lists, arrays, tensors or a DataFrame's columns. A
    feature's name may also have a dict of its columns, as a forecast's `future` needs. It
    returns every stored feature that follows from those, padded as `load` would pad it. Values
    are cleaned as the build cleaned its input's. The results are tensors. On a host without
    TensorFlow they are NumPy arrays, and only a dataset in which nothing was fitted can be served.

        transform = load_transform("out/")
        model.predict(transform({"text": ["see you at six"]})["text"])
    """
    contents = Contents(
        padding,
        truncating,
        max_length,
        pad_value,
        pad_to,
        pad_to_multiple_of=pad_to_multiple_of,
        keep_last=keep_last,
    )
    manifest = read_manifest(path)
    if not (manifest.transform or manifest.tokenizers):
        raise DatasetError(
            f"The dataset in {path} has no transform: it was built without --tokenize, and "
            "without a fitted flag such as --normalize or --preprocessing-fn."
        )
    fitted = [manifest.transform.path] if manifest.transform else []
    tokenizers = [each.path for each in manifest.tokenizers.values()]
    check_files(path, manifest, *fitted, *tokenizers, client=False)
    if manifest.transform or find_spec("tensorflow"):
        with needing_libraries(f"The transform of {path}"):
            from tfrecord_io.serving.tensor_transform import TensorTransform

            return TensorTransform(path, manifest, contents)
    with needing_libraries("tfrecord_io.load_transform"):
        from tfrecord_io.serving.array_transform import ArrayTransform

        return ArrayTransform(path, manifest, contents)
