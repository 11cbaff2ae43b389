"""The table's rows a second, against row-wise Beam, Ray Data and TFDS, imports excluded.

They get a fiftieth of the table, since they would take minutes over all of it.
"""

import sys
from importlib.util import find_spec

from benchmarks import data
from benchmarks.digest import TABLE
from benchmarks.harness import Bench
from benchmarks.writers import baseline, build

#: By name: its script, and the package that it needs.
_RIVALS = {
    "row-wise Beam": ("row_beam", "apache_beam"),
    "Ray Data": ("ray_data", "ray"),
    "TFDS": ("tfds_builder", "tensorflow_datasets"),
}


def run(bench: Bench) -> None:
    rows = bench.size(data.TABLE_ROWS)
    whole, part = data.table(bench, rows), data.table(bench, rows // 50)
    rivals = {
        name: baseline(bench, TABLE, script, part, imports=False, offline=package != "apache_beam")
        for name, (script, package) in _RIVALS.items()
        if find_spec(package)
    }
    for name in _RIVALS.keys() - rivals.keys():
        print(f"{name} is not installed, and was not run.", file=sys.stderr)
    ours = {
        name: build(bench, TABLE, "--input", table, "--label", "label", imports=False)
        for name, table in (("evenshard", whole), ("evenshard, a fiftieth", part))
    }
    work = "Table, rows a second"
    trials = bench.race(work, ours | rivals)
    best = max(rivals, key=lambda name: trials[name].rate)
    against = f"{best}, the best of {len(rivals)}"
    bench.report(work, against, trials["evenshard"].rate / trials[best].rate, 35)
