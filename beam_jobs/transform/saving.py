"""The transform's folder in the dataset. Files go through the build's storage, not TensorFlow's.

transform_fn/           the SavedModel, as tensorflow-transform wrote it
transformed_metadata/   the rest of what `tft.TFTransformOutput` reads
signature.json          the raw features, and which of them each stored one needs
statistics.json         counts, means and variances
vocabulary-N.json       tokens, by id
"""

import json
import tempfile
from collections.abc import Mapping

from beam_jobs.transform.tft_internals import SAVED_METADATA, tft
from beam_jobs.transform.transformer import Transformer
from tfrecord_io import storage
from tfrecord_io.manifest import Transform
from tfrecord_io.serving import GRAPH_NAME, SIGNATURE_NAME, SavedGraph

_METADATA = tft.TFTransformOutput.TRANSFORMED_METADATA_DIR
_ASSETS = f"{_METADATA}/{tft.TFTransformOutput.ASSET_MAP}"


def save_graph(graph: str, assets: Mapping[str, str], folder: str) -> None:
    """`assets` names the file of each vocabulary that the user's own function made."""
    for file in storage.walk(graph):
        name = file.path.removeprefix(f"{graph}/")
        first, _, rest = name.partition("/")
        place = f"{_METADATA}/{rest}" if first == SAVED_METADATA else f"{GRAPH_NAME}/{name}"
        storage.write_bytes(f"{folder}/{place}", storage.read_bytes(file.path))
    storage.write_bytes(f"{folder}/{_ASSETS}", _json(assets))


def load_graph(folder: str) -> SavedGraph:
    graph = f"{folder}/{GRAPH_NAME}"
    with tempfile.TemporaryDirectory(prefix="evenshard-") as copy:
        for file in storage.walk(graph):
            storage.write_bytes(copy + file.path.removeprefix(graph), storage.read_bytes(file.path))
        return SavedGraph(copy)


def describe(transformer: Transformer, columns: Mapping[str, str]) -> tuple[Transform, list[str]]:
    """Writes the plain files, and returns the manifest's entry and warnings."""
    artifacts = transformer.artifacts
    folder = artifacts.folder
    artifacts.write(SIGNATURE_NAME, _json(transformer.signature(columns)))
    statistics = artifacts.statistics()
    artifacts.write("statistics.json", _json(statistics))
    vocabularies = artifacts.vocabularies()
    assets = json.loads(storage.read_bytes(f"{folder}/{_ASSETS}"))
    for number, (name, file_name) in enumerate(assets.items(), len(artifacts.transforms)):
        path = f"{folder}/{GRAPH_NAME}/assets/{file_name}"
        if name not in vocabularies and storage.status(path) and not path.endswith(".tfrecord.gz"):
            tokens = storage.read_bytes(path).splitlines()
            vocabularies[name] = artifacts.write_vocabulary(number, tokens)
    entry = Transform(artifacts.relative, vocabularies)
    return entry, list(artifacts.warnings(statistics))


def _json(content: object) -> bytes:
    return json.dumps(content, indent=1).encode()
