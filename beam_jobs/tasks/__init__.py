"""What each step does with one element, as plain generators that know nothing of Beam.

A task is `task(job, element, *side_inputs)`. It yields its main results, `Tagged` ones for its
other outputs, and `Advance`s. `beam_jobs.stages` has a module of the same name that wires it up.
"""
