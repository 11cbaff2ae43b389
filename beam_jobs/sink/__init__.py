"""`WriteDataset`: a build at the end of a user's own pipeline, with no launcher."""
