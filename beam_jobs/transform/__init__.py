"""The transform that is fitted on the training split, through tensorflow-transform.

`plan`, `feature_names`, `artifacts` and `statistics` need no TensorFlow.
"""
