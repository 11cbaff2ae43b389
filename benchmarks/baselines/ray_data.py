"""Ray Data's write_tfrecords. Prints its seconds, without imports and the cluster's start."""

import os
import sys
import time

import pyarrow as pa
import pyarrow.compute as pc
import ray

from benchmarks.baselines.columns import CLASSES, LABEL


def with_indices(batch: pa.Table) -> pa.Table:
    indices = pc.index_in(batch[LABEL], pa.array(CLASSES)).cast(pa.int64())
    return batch.drop_columns(LABEL).append_column(LABEL, indices)


if __name__ == "__main__":
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    start = time.perf_counter()
    rows = ray.data.read_csv(sys.argv[1]).map_batches(with_indices, batch_format="pyarrow")
    rows.write_tfrecords(sys.argv[2])
    seconds = time.perf_counter() - start
    ray.shutdown()
    print(seconds)
