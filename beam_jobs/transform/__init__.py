"""The transform that is fitted on the training split: a chain of `operations` for each feature.

It is fitted and applied with NumPy and Arrow. Only `graph`, which saves it for serving, and
`users`, which is --preprocessing-fn, need TensorFlow.
"""
