"""What each ParDo does with one element, as plain generators that know nothing of Beam.

A task is `task(job, element, *side_inputs)`. It yields its main results, `Tagged` ones for its
other outputs, `Advance`s for the progress bars, and `Metric`s for the runner's own pages.
`beam_jobs.stages` has a module of the same name that wires it up.
"""
