"""Runs the job on this machine, Flink or Dataflow, and reports its errors to the user."""
