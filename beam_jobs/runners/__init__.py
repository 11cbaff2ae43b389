"""Where a job runs: on this machine, Flink or Dataflow; and how its errors find their way back."""
