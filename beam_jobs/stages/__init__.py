"""The Beam graph: a named PTransform for each stage, made of steps that call `beam_jobs.tasks`."""
