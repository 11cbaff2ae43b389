"""The transform that is fitted on the training split.

The flags are fitted and applied with NumPy and Arrow. Only `graph`, which saves them for serving,
and `users`, which is --preprocessing-fn, import TensorFlow.
"""
