"""The steps from rows to examples, a module for each feature. `beam_jobs.wiring` orders them."""
