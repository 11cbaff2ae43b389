"""What a competent user would write without evenshard. Each script takes INPUT and OUTPUT."""
