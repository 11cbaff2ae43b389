"""The Beam side of the build: thin transforms over plain functions, and how they are run."""
