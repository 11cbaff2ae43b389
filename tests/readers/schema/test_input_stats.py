import json
import pickle
import random
from functools import reduce

import readers
from readers.scratch import Scratch
from tests.readers.reading import options_for


def scanned(pattern, **flags):
    """The input's aligned chunks, the statistics of each, and the options."""
    options, scratch = options_for(pattern, **flags), Scratch("scratch")
    groups = readers.list_inputs(options)
    chunks = [c for group in groups for c in readers.split_into_chunks(group, options, scratch)]
    chunks = [readers.scan(chunk, options, scratch) for chunk in chunks]
    chunks = readers.align_boundaries(reversed(chunks), options, scratch)
    return chunks, [readers.chunk_stats(one, options, scratch) for one in chunks], options


def merged(*parts):
    return readers.merge_input_stats(pickle.loads(pickle.dumps(parts)))


def size(value):
    return len(pickle.dumps(value))


def test_a_scanned_chunk_is_no_larger_for_more_columns(save):
    def chunk(columns):
        rows = [[f"c{n}" for n in range(columns)], ["1"] * columns, ["2"] * (columns + 1)]
        return scanned(save("a.csv", "\n".join(map(",".join, rows))), header=True)[0][0]

    assert size(chunk(200)) < size(chunk(2)) + 20 < 1200


def test_any_order_of_merging_gives_the_same_statistics(save):
    save("d/1.csv", 'a,b,c\n1,"x\n7.5,y,2\n",3\n' + "2,y,4\n" * 8)
    save("d/2.csv", "b,a,c\nz,3,0.5\n")
    save("d/3.jsonl", '{"e": [1], "a": 4}\n{"d": "p"}\n{"f": [[1, 2]], "d": "q"}\n')
    _, parts, options = scanned("d", chunk_size=8, delimiter=",")
    whole, rng = merged(*parts), random.Random(0)
    for _ in range(5):
        rng.shuffle(parts)
        cut = rng.randrange(len(parts))
        assert merged(merged(*parts[cut:]), reduce(merged, parts[:cut], merged())) == whole
    columns = readers.unify_schemas(whole, options).columns
    assert list(columns) == list("eabcfd")  # e and f are before the next key of their lines
    assert columns["a"].dtype == "int64"  # the 7.5 is within a quoted cell


def test_merged_statistics_are_no_larger_for_more_chunks(save):
    def total(lines):  # each line has another set of lists
        records = (
            {f"k{bit}": [1] for bit in range(6) if ~line >> bit & 1} for line in range(lines)
        )
        _, parts, _ = scanned(save("a.jsonl", "\n".join(map(json.dumps, records))), chunk_size=40)
        return readers.merge_input_stats(parts)

    assert size(total(60)) < 1.1 * size(total(6))
