"""The limit: pyarrow.csv parsing on every core. Prints its seconds, imports excluded."""

import sys
import time

import pyarrow as pa
from pyarrow import csv

from benchmarks.baselines.columns import DECIMALS

if __name__ == "__main__":
    convert = csv.ConvertOptions(column_types=dict.fromkeys(DECIMALS, pa.float32()))
    start = time.perf_counter()
    csv.read_csv(sys.argv[1], convert_options=convert)
    print(time.perf_counter() - start)
