import numpy as np
import pytest

import beam_jobs
from examples import classify_table, compare_padding, sequence_to_sequence


@pytest.mark.slow
def test_the_embedded_example_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    beam_jobs.build_dataset(quiet=True)
    assert classify_table.main("evenshard-example/dataset") > 0.9


@pytest.mark.slow
def test_an_lstm_learns_from_per_sample_files_with_either_padding(shop):
    rng = np.random.default_rng(0)
    for index in range(200):
        steps = rng.normal(index % 2, 0.5, (rng.integers(4, 10), 3)).round(3)
        shop.file(steps.tolist(), f"raw/{index % 2}/{index}.csv")
    built = shop.build(
        input=shop.folder / "raw/{label}/{id}.csv", per_file=True, compression="gzip"
    )
    for padding in ("pre", "post"):
        assert compare_padding.accuracy(str(built.folder), padding, epochs=4) > 0.85


def test_an_lstm_tells_the_speakers_of_japanese_vowels_apart(shop, public_data):
    folder = public_data / "japanese_vowels"
    splits = {split: folder / f"JapaneseVowels_{split.upper()}.ts" for split in ("train", "test")}
    built = shop.build(split_input=splits)
    assert compare_padding.accuracy(str(built.folder), "pre", epochs=40) > 0.9


@pytest.mark.slow
def test_a_sequence_to_sequence_model_learns_to_reverse(shop):
    rng = np.random.default_rng(0)
    lines = [" ".join(rng.choice(list("abcdef"), rng.integers(1, 6))) for _ in range(2000)]
    built = shop.build(
        input=shop.file("\n".join(lines), "sources.txt"),
        target_input=shop.file("\n".join(line[::-1] for line in lines), "targets.txt"),
        tokenize={"source": "whitespace", "target": "whitespace"},
        bos_eos=True,
    )
    assert sequence_to_sequence.accuracy(str(built.folder), epochs=6) > 0.9
