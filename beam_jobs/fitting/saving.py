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

from beam_jobs.fitting.library import impl_helper, tft
from beam_jobs.fitting.transform import Transformer
from beam_jobs.writing.folder import TRANSFORM_NAME, BuildFolder
from tfrecord_io.manifest import Transform
from tfrecord_io.serving import GRAPH_NAME, SIGNATURE_NAME, SavedGraph

_GRAPH = f"{TRANSFORM_NAME}/{GRAPH_NAME}"
_METADATA = f"{TRANSFORM_NAME}/{tft.TFTransformOutput.TRANSFORMED_METADATA_DIR}"
_ASSETS = f"{_METADATA}/{tft.TFTransformOutput.ASSET_MAP}"


def save_graph(graph: str, assets: Mapping[str, str], folder: BuildFolder) -> None:
    """`assets` names the file of each vocabulary that the user's own function made."""
    storage = folder.storage
    for file in storage.walk(graph):
        name = file.path.removeprefix(f"{graph}/")
        first, _, rest = name.partition("/")
        place = (
            f"{_METADATA}/{rest}" if first == impl_helper.METADATA_DIR_NAME else f"{_GRAPH}/{name}"
        )
        storage.write_bytes(folder.path(place), storage.read_bytes(file.path))
    storage.write_bytes(folder.path(_ASSETS), _json(assets))


def load_graph(folder: BuildFolder) -> SavedGraph:
    storage, graph = folder.storage, folder.path(_GRAPH)
    with tempfile.TemporaryDirectory(prefix="evenshard-") as copy:
        for file in storage.walk(graph):
            storage.write_bytes(copy + file.path.removeprefix(graph), storage.read_bytes(file.path))
        return SavedGraph(copy)


def describe(transformer: Transformer, columns: Mapping[str, str]) -> tuple[Transform, list[str]]:
    """Writes the plain files, and returns the manifest's entry and warnings."""
    findings = transformer.findings
    folder, storage = findings.folder, findings.folder.storage
    findings.write(SIGNATURE_NAME, _json(transformer.signature(columns)))
    statistics = findings.statistics()
    findings.write("statistics.json", _json(statistics))
    vocabularies = findings.vocabularies()
    assets = json.loads(storage.read_bytes(folder.path(_ASSETS)))
    for number, (name, file_name) in enumerate(assets.items(), len(findings.treatments)):
        path = folder.path(f"{_GRAPH}/assets/{file_name}")
        if name not in vocabularies and storage.status(path) and not path.endswith(".tfrecord.gz"):
            tokens = storage.read_bytes(path).splitlines()
            vocabularies[name] = findings.write_vocabulary(number, tokens)
    entry = Transform(folder.relative(TRANSFORM_NAME), vocabularies)
    return entry, list(findings.warnings(statistics))


def _json(content: object) -> bytes:
    return json.dumps(content, indent=1).encode()
