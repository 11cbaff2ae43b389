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
    """Returns a function that preprocesses raw values exactly as the dataset's build did.

        transform = load_transform("out/")
        model.predict(transform({"text": ["see you at six"]})["text"])

    The function takes a dict with a batch of values for each column: lists, arrays, tensors or a
    DataFrame's columns. A feature's name may also map to a dict of its columns, as a forecast's
    `future` needs. The function cleans the values as the build did, and returns every stored
    feature that can be computed from them, padded as `load` would pad it.

    The results are tensors. On a host without TensorFlow they are NumPy arrays, and the dataset
    may have only pretrained tokenizers and nothing fitted.

    Args:
        path: The dataset's folder, which was the build's `--output`.
        padding, truncating: The side on which to pad and to cut: "post" or "pre".
        max_length: Truncates longer sequences. One length, or a dict by feature.
        pad_value: The value to pad with, or a dict by feature.
        pad_to: "longest" in the batch, "max_length", or None for no padding.
        pad_to_multiple_of: Rounds the padded length up, but never past `max_length`.
        keep_last: Keeps a sequence's last step, such as an end token, when truncating.

    Raises:
        DatasetError: The dataset is missing or damaged, or has no transform.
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
