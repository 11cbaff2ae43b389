"""The Beam graph: a named PTransform for each stage, made of ParDos that call `beam_jobs.tasks`."""
