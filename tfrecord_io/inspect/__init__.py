"""Looking at a dataset: `inspect`, `head`, `verify` and the HTML report."""
