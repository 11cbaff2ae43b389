"""From flags, keywords or a config file to one frozen spec. Nothing here imports Beam."""
