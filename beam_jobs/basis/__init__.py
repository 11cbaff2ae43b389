"""What a build starts from: nothing, the dataset of --like, or the dataset of --append."""
