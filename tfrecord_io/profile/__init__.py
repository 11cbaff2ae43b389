"""`profile`: what the values of a dataset are like, and what may be wrong with them."""
