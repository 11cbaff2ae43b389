"""Every file of a built dataset has a checksum, which `verify` and the file's readers check."""

import json
import shutil
import zlib

import pytest

import tfrecord_io
from tests.building import Workshop
from tfrecord_io.__main__ import main
from tfrecord_io.inspect.verify import problems

ROWS = [("word", "x", "y"), *((f"w{n % 3}", n, "ab"[n % 2]) for n in range(12)), ("w0", 1, "")]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("sound"))
    flags = {"normalize": "x", "vocabulary": "word", "on_error": "skip"}
    return shop.build_whole(ROWS, label="y", **flags).folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "copy")


def other_files(folder):
    files = (path for path in folder.glob("shards-*/**/[!.]*") if path.is_file())
    return sorted(path for path in files if ".tfrecord" not in path.name)


def test_the_manifest_has_the_crc_of_every_file_that_is_no_shard(sound):
    listed = json.loads((sound / "manifest.json").read_text())["checksums"]
    files = other_files(sound)
    assert listed == {str(f.relative_to(sound)): zlib.crc32(f.read_bytes()) for f in files}
    names = {"rejects.jsonl", "inputs.arrow", "statistics.json", "saved_model.pb"}
    assert names <= {file.name for file in files}


def test_verify_names_any_file_that_has_a_wrong_bit_or_is_missing(folder):
    manifest = tfrecord_io.info(folder).manifest
    assert main(["verify", str(folder)]) == 0
    for file in other_files(folder):
        data = file.read_bytes()
        file.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:] if data[1:] else b"?")
        (problem,) = problems(folder, manifest)
        assert problem.startswith(f"{file} ")
        file.unlink()
        assert list(problems(folder, manifest)) == [f"{file} is missing."]
        file.write_bytes(data)


def test_info_refuses_a_vocabulary_with_another_token(folder):
    (file,) = folder.glob("*/transform/vocabulary-*.json")
    file.write_text(file.read_text().replace("w1", "w7"))
    with pytest.raises(tfrecord_io.DatasetError, match=f"{file.name} is damaged"):
        tfrecord_io.info(folder)


@pytest.mark.parametrize("name", ["signature.json", "saved_model.pb"])
def test_load_transform_refuses_a_damaged_file(folder, name):
    (file,) = folder.rglob(name)
    file.write_bytes(file.read_bytes() + b" ")
    with pytest.raises(tfrecord_io.DatasetError, match=f"{name} is damaged"):
        tfrecord_io.load_transform(folder)


def test_a_transform_loads_from_a_folder_whose_name_looks_like_a_pattern(sound, tmp_path):
    transform = tfrecord_io.load_transform(shutil.copytree(sound, tmp_path / "run [1]*"))
    assert transform({"x": [5.5], "word": ["w1"]})["x"].numpy().tolist() == [0]


def test_a_changed_manifest_fails_verify_until_its_checksum_is_deleted(folder, capsys):
    file = folder / "manifest.json"
    content = json.loads(file.read_text())
    file.write_text(json.dumps(content, indent=4), encoding="utf-16")
    assert main(["verify", str(folder)]) == 0
    content["label"]["classes"].reverse()
    file.write_text(json.dumps(content))
    assert main(["verify", str(folder)]) == 1
    assert 'delete its "checksum" key' in capsys.readouterr().err
    with pytest.warns(UserWarning, match="manifest.json' has changed since it was built"):
        tfrecord_io.info(folder)
    del content["checksum"]
    file.write_text(json.dumps(content))
    assert main(["verify", str(folder)]) == 0
