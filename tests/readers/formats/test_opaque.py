from tests.readers.reading import read


def test_each_image_is_a_row_and_an_empty_one_a_reject(tmp_path):
    contents = {"cat.JPG": b"\xff\xd8\0\r\n", "dog.wav": b"RIFF", "eel.png": b""}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    found = read(tmp_path / "{label}.*", per_file=True, skip_errors=True)
    assert found.values == {"bytes": [b"\xff\xd8\0\r\n", b"RIFF"], "label": ["cat", "dog"]}
    assert len(found.rejects) == 1
